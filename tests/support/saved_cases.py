"""State to save. Each case is a cell, and a cell of assertions that must hold after waking. All the
cases of a list run in one kernel."""

PLAIN = {
    "identity": (
        """
shared = [1]; alias = shared; holder = {'inner': shared}
loop = []; loop.append(loop); keys = holder.keys()
deep = None
for _n in range(600): deep = [deep]
text = 'caf\\xe9 \\udc80' * 20000; blob = bytes(range(256)) * 1000; _private = 5
""",
        """
holder['new'] = 1
assert 'new' in keys
assert alias is shared is holder['inner'] and loop[0] is loop and _private == 5 and deep
assert text == 'caf\\xe9 \\udc80' * 20000 and blob == bytes(range(256)) * 1000
""",
    ),
    "functions": (
        """
import contextlib, functools, inspect
rate = 2
def scale(x, by=1, *, more=0): return x * rate * by + more
def bump():
    global rate
    rate += 1
def make_counter():
    count = 0
    def add():
        nonlocal count
        count += 1
    def factorial(n): return n * factorial(n - 1) if n else 1
    return add, lambda: count, factorial
add, peek, factorial = make_counter(); add()
@functools.lru_cache(maxsize=7)
def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
@contextlib.contextmanager
def managed(): yield rate
@functools.singledispatch
def dispatched(x): return 'any'
@dispatched.register
def for_int(x: int): return 'int'
doubled = functools.partial(scale, by=2)
""",
        """
bump(); add()
assert (rate, scale(1), doubled(1), peek(), factorial(5)) == (3, 3, 6, 2, 120)
assert scale.__globals__ is globals() and 'x * rate' in inspect.getsource(scale)
assert fibonacci(30) == 832040 and fibonacci.cache_parameters()['maxsize'] == 7
assert (dispatched(1), dispatched('')) == ('int', 'any')
with managed() as got: assert got == 3
""",
    ),
    "classes": (
        """
import abc, collections, dataclasses, enum, threading, typing
T = typing.TypeVar('T')
class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...
    def describe(self): return 'shape'
class Square(Shape):
    made = 0
    class Corner: pass
    def __init__(self, side): self.side = side; self.lock = threading.Lock(); Square.made += 1
    def area(self): return self.side ** 2 * unit
    def describe(self): return 'square ' + super().describe()
    @functools.cached_property
    def edge(self): return 4 * self.side
class Box(typing.Generic[T]):
    __slots__ = ('item',)
@dataclasses.dataclass(frozen=True)
class Point:
    x: int
    tags: tuple = dataclasses.field(default_factory=tuple)
class Planet(enum.Enum):
    EARTH = (6, 1)
    HOME = (6, 1)
    def __init__(self, mass, moons): self.mass = mass
class Level(enum.IntFlag):
    LOW = 1
    HIGH = 2
class Row(typing.NamedTuple):
    a: int
    b: int = 2
class Movie(typing.TypedDict):
    title: str
Pair = collections.namedtuple('Pair', 'left right')
UserId = typing.NewType('UserId', int)
unit = 1; square = Square(3); area = square.area; box = Box(); box.item = square
points = {Point(1): Planet.EARTH}; row = Row(1); pair = Pair(1, Level.LOW | Level.HIGH)
counts = collections.defaultdict(lambda: unit)
class Plugin:
    names = []
    def __init_subclass__(cls, name): Plugin.names.append(name)
class Counted(type):
    made = 0
    def __init__(cls, *_, **__): Counted.made += 1
class First(Plugin, metaclass=Counted, name='first'): pass
class Doubling(collections.OrderedDict):
    def __setitem__(self, key, item): super().__setitem__(key, item * 2)
class Dotted(dict):
    def __init__(self): self.__dict__ = self
class Log(list):
    def append(self, item): super().append((self.tag, item))
doubling = Doubling(a=1, b=2); doubling.move_to_end('a'); dotted = Dotted(); dotted.me = dotted
entries = Log(); entries.tag = 't'; entries.append(1)
""",
        """
unit = 2
class Second(First, name='second'): pass
assert (Plugin.names, Counted.made) == (['first', 'second'], 2)
dotted.new = 1; entries.append(2)
assert list(doubling.items()) == [('b', 4), ('a', 2)] and dotted['me']['new'] == 1
assert entries == [('t', 1), ('t', 2)]
assert isinstance(square, Shape) and type(square) is Square and box.item is square is area.__self__
assert (area(), square.edge, square.describe(), Square.made) == (18, 12, 'square shape', 1)
assert Square.Corner.__qualname__ == 'Square.Corner' and inspect.isabstract(Shape)
assert not hasattr(box, '__dict__') and Box[int] and Movie(title='a') == {'title': 'a'}
assert points[Point(1)] is Planet.EARTH is Planet.HOME and Planet.EARTH.mass == 6
assert dataclasses.asdict(Point(1)) == {'x': 1, 'tags': ()} and counts['a'] == 2
assert row == Row(1, 2) and row._replace(a=3).a == 3 and pair.right == 3 and Level.LOW in pair.right
""",
    ),
    "surroundings": (
        """
import decimal, logging, os, random, sys, warnings, xml.dom.minidom
from random import random as draw
os.makedirs('project/lib'); os.chdir('project'); sys.path.insert(0, os.path.abspath('lib'))
with open('lib/helper.py', 'w') as closed:
    closed.write('class Tool: pass\\nABSENT = object(); seen = []; count = 0')
import helper
from helper import seen
seen.append(1); helper.count = 2
tool = helper.Tool(); absent = helper.ABSENT; environ = os.environ; shell = get_ipython()
os.environ['CHOSEN'] = 'yes'; os.environ.pop('LANG', None)
decimal.getcontext().prec = 7; warnings.filterwarnings('error', 'beware')
logging.basicConfig(level=logging.INFO, filename='log.txt', format='%(message)s!')
random.seed(4); draw()
['an output', shared]
""",
        """
assert os.getcwd() == '/home/user/project' and environ is os.environ and shell is get_ipython()
assert os.popen('echo $CHOSEN $LANG').read() == 'yes\\n' and closed.closed
assert type(tool) is helper.Tool and absent is helper.ABSENT and xml.dom.minidom.parseString('<a/>')
assert helper.seen is seen == [1] and helper.count == 2
twin = random.Random(4); twin.random()
assert (draw(), random.random()) == (twin.random(), twin.random())
assert decimal.getcontext().prec == 7 and any('beware' in str(each) for each in warnings.filters)
logging.info('said'); assert open('log.txt').read() == 'said!\\n'
assert [each[1] for each in Out.values() if type(each) is list][0] is shared
assert any('an output' in each for each in In[:-1])
""",
    ),
    "libraries": (
        """
import calendar, copyreg, fractions, json, math, string, textwrap, time
from IPython.core.magic import register_line_magic
def loud(function):
    @functools.wraps(function)
    def louder(*arguments): return function(*arguments) + '!'
    return louder
textwrap.dedent = loud(textwrap.dedent); string.digits = '01'; calendar.Calendar.colour = 'red'
real_ctime = time.ctime; time.ctime = lambda: 'at ' + real_ctime(0)[-4:]
setattr(fractions.Fraction, 'half', property(lambda self: self / 2))
copyreg.pickle(string.Template, lambda each: (str, ('custom',)))
sqlite3 = __import__('sqlite3'); sqlite3.register_converter('json', json.loads)
@register_line_magic
def twice(line): return line * 2
get_ipython().display_formatter.formatters['text/html'].for_type(range, lambda _: 'a range')
cells = []; get_ipython().events.register('post_run_cell', lambda _: cells.append(1))
%precision 2
log = logging.getLogger('mine'); log.setLevel(5); log.propagate = False
log.addHandler(logging.FileHandler('mine.txt')); os.umask(0o027)
class Refused(ValueError):
    def __init__(self, code): super().__init__(f'code {code}'); self.code = code
refusal = Refused(3); by_nan = {math.nan: 1}; nan = math.nan
class Model:
    def __call__(self): return 9
helper.model = Model(); vars(helper)['other'] = Model()
""",
        """
assert (textwrap.dedent(' a'), string.digits, calendar.Calendar().colour) == ('a!', '01', 'red')
assert (time.ctime(), fractions.Fraction(1).half) == ('at 1970', 0.5)
assert string.Template in copyreg.dispatch_table and sqlite3.converters['JSON'] is json.loads
shown = shell.display_formatter.format
assert shell.run_line_magic('twice', 'a') == 'aa' and shown(range(1))[0]['text/html'] == 'a range'
assert shown(1 / 3)[0]['text/plain'] == '0.33' and os.umask(0o022) == 0o027
assert len(cells) == len(In) - 1 - ['def loud' in each for each in In].index(True)
log.log(5, 'fine'); assert open('mine.txt').read() == 'fine\\n'
assert (str(refusal), refusal.code, by_nan[math.nan], nan is math.nan) == ('code 3', 3, 1, True)
assert helper.model() == helper.other() == 9
""",
    ),
    "sqlite": (
        """
import sqlite3
lite = sqlite3.connect(':memory:', detect_types=sqlite3.PARSE_DECLTYPES)
sqlite3.register_converter('shout', lambda raw: raw.decode().upper())
lite.executescript('''
    PRAGMA foreign_keys = ON; PRAGMA user_version = 3;
    CREATE TABLE a (id INTEGER PRIMARY KEY AUTOINCREMENT, word shout, twice AS (id * 2));
    CREATE TABLE "b c" (x REAL, y BLOB); CREATE TABLE k (x PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE log (x); CREATE INDEX i ON a (word); CREATE VIEW v AS SELECT count(*) FROM log;
    CREATE TRIGGER t AFTER INSERT ON a BEGIN INSERT INTO log VALUES (1); END;
    INSERT INTO a (word) VALUES ('x'), ('y'); DELETE FROM a WHERE id = 2; INSERT INTO k VALUES (1);
    INSERT INTO "b c" (rowid, x, y) VALUES (9, 0.1 + 0.2, x'00ff');
    CREATE VIRTUAL TABLE words USING fts5(body); INSERT INTO words VALUES ('red fox');
    CREATE TEMP TABLE scratch AS SELECT 1;
    ATTACH ':memory:' AS side; CREATE TABLE side.s AS SELECT 2;
''')
lite.row_factory = sqlite3.Row; cursor = lite.cursor()
found = cursor.execute('SELECT 5 AS five').fetchall()
on_disk = sqlite3.connect('a b.db'); on_disk.executescript('CREATE TABLE d AS SELECT 4')
""",
        """
def rows(sql): return [tuple(each) for each in cursor.execute(sql)]
assert cursor.connection is lite and found[0]['five'] == 5
rows("INSERT INTO a (word) VALUES ('z')")
assert rows('SELECT * FROM a') == [(1, 'X', 2), (3, 'Z', 6)] and rows('SELECT * FROM v') == [(3,)]
assert rows('SELECT rowid, * FROM "b c"') == [(9, 0.1 + 0.2, b'\\0\\xff')]
assert rows("SELECT * FROM words('fox'), scratch, side.s, k") == [('red fox', 1, 2, 1)]
assert rows('PRAGMA foreign_keys') + rows('PRAGMA user_version') == [(1,), (3,)]
assert on_disk.execute('SELECT * FROM d').fetchall() == [(4,)]
lite.commit()
""",
    ),
}

ANALYSIS = {
    "arrays": (
        """
import numpy as np
grid = np.arange(24.0).reshape(2, 3, 4); part = grid[:, ::-1, 1]; turned = grid.T
permuted = grid.transpose(1, 0, 2) * 2; corner = permuted[0]
things = np.array([[1], 'a', None], dtype=object); last = things[1:]
fixed = np.arange(3); fixed.flags.writeable = False
masked = np.ma.array([1, 2, 3], mask=[0, 1, 0], fill_value=7)
days = np.arange('2026-01', '2026-03', dtype='M8[D]'); scalar = np.array(3.5)
none = np.zeros((0, 2))
records = np.rec.array([(1, 'a')], dtype='i4,U3')
untouched = np.zeros(2**24); untouched[5_000_000] = 1
mapped = np.memmap('/home/user/mapped', 'i4', 'w+', shape=4); mapped[0] = 9; tail = mapped[1:]
raw = bytearray(4); borrowed = np.frombuffer(raw, 'u1')
np.random.seed(1); np.random.rand(); generator = np.random.default_rng(2)
np.set_printoptions(precision=2)
""",
        """
grid[0, 2, 1] = -1; corner[0, 0] = -2; last[0] = 'b'; tail[0] = 8; raw[1] = 3
assert part[0, 0] == turned[1, 2, 0] == -1 and permuted[0, 0, 0] == -2 and permuted[2, 1, 3] == 46
assert things.tolist() == [[1], 'b', None] and not fixed.flags.writeable and borrowed[1] == 3
assert masked.filled().tolist() == [1, 7, 3] and masked.sum() == 4 and len(days) == 59
assert (scalar, none.shape, records.f1[0]) == (3.5, (0, 2), 'a') and grid.flags.writeable
assert untouched.nonzero()[0].tolist() == [5_000_000] and repr(np.array([1 / 3])) == 'array([0.33])'
assert np.fromfile('/home/user/mapped', 'i4').tolist() == [9, 8, 0, 0]
assert np.random.rand() == np.random.RandomState(1).rand(2)[1]
assert generator.random() == np.random.default_rng(2).random()
""",
    ),
    "frames": (
        """
import pandas as pd, polars as pl, pyarrow as pa
def make_frame():
    return pd.DataFrame({
        'n': [1.0, 2, 3], 'word': ['a', None, 'c'], 'kind': pd.Categorical(list('xyx')),
        'when': pd.date_range('2026', periods=3, tz='UTC'), 'count': pd.array([1, None, 3]),
        'any': [1, 'b', (2,)]})
frame = make_frame(); same = frame; shallow = frame.copy(deep=False); column = frame['n']
indexed = frame.set_index('n'); grouped = frame.groupby(['kind', 'word'])['n'].sum()
table = pa.table({'x': [1, 2, 3]}); sliced = table.slice(1)
polar = pl.DataFrame({'x': [1, 2], 'y': ['long enough to lie apart', None]}); series = polar['x']
pd.set_option('display.max_rows', 7); frame.label = 'first'
gaps = pd.Series(['a', np.nan], dtype=object); listed = gaps.tolist()
@pd.api.extensions.register_dataframe_accessor('mine')
class Mine:
    def __init__(self, frame): self.size = len(frame)
""",
        """
pd.testing.assert_frame_equal(frame, make_frame())
assert same is frame and np.shares_memory(frame['n'].to_numpy(), shallow['n'].to_numpy())
column.iloc[1] = -2; shallow.loc[0, 'n'] = -1; shallow.loc[0, 'count'] = -1
pd.testing.assert_frame_equal(frame, make_frame())
del shallow, column
frame.loc[2, 'n'] = -3
assert indexed.index.tolist() == [1, 2, 3] and grouped['x', 'c'] == 3
assert sliced['x'].to_pylist() == [2, 3] and series.to_list() == [1, 2]
assert polar['y'].to_list() == ['long enough to lie apart', None]
assert pd.get_option('display.max_rows') == 7 and (frame.label, frame.mine.size) == ('first', 3)
assert gaps[1] is np.nan and np.nan in listed
""",
    ),
    "matplotlib": (
        """
import matplotlib.pyplot as plt
figure, axes = plt.subplots(); axes.plot([1, 2]); plt.close(figure)
plt.rcParams['figure.figsize'] = [3, 2]
""",
        """
assert axes.figure is figure and list(axes.lines[0].get_ydata()) == [1, 2]
assert list(plt.figure().get_size_inches()) == [3, 2]; plt.close()
""",
    ),
    "duckdb": (
        """
import duckdb
duck = duckdb.connect(); duck_cursor = duck.cursor(); default = duckdb.connect(':default:')
sales = pd.DataFrame({'x': [1, 2]})
duck.register('registered', sales); duck.register('nameless', pd.DataFrame({'y': [5]}))
duck.execute('''
    CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE SEQUENCE ids; CREATE SCHEMA other;
    CREATE TABLE z (id INT PRIMARY KEY DEFAULT nextval('ids'), m mood, h HUGEINT, g AS (id * 2));
    CREATE TABLE a (id INT REFERENCES z (id));
    INSERT INTO z (m, h) VALUES ('glad', 170141183460469231731687303715884105727);
    INSERT INTO a VALUES (1); CREATE TABLE other.many AS FROM range(5000) ORDER BY 1 DESC;
    CREATE TABLE staff (id INT PRIMARY KEY, boss INT REFERENCES staff (id));
    INSERT INTO staff VALUES (1, NULL); INSERT INTO staff VALUES (2, 1);
    CREATE VIEW v AS SELECT count(*) FROM z; CREATE MACRO plus(a, b := 1) AS a + b;
    CREATE VIEW over_frame AS FROM sales; CREATE INDEX by_mood ON z (m);
    CREATE TEMP TABLE scratch AS SELECT 3 AS s; CREATE TEMP VIEW both_ AS FROM scratch, registered;
    CREATE TEMP MACRO triple(a) AS a * 3; SET VARIABLE chosen = [1, 2]; SET TimeZone = 'Asia/Tokyo';
    ATTACH ':memory:' AS side; CREATE TABLE side.s AS SELECT 4''')
duck.table('z').project('id').create_view('live')
duck_file = duckdb.connect('/home/user/kept.duckdb')
duck_file.execute('CREATE TABLE d AS SELECT 6')
duckdb.sql('CREATE TABLE in_default AS SELECT 8'); duckdb.from_df(sales).create_view('of_relation')
duckdb.connect('/home/user/fixed.duckdb').execute('CREATE TABLE f AS SELECT 7').close()
duck_fixed = duckdb.connect('/home/user/fixed.duckdb', read_only=True)
""",
        """
def duck_rows(sql): return duck.execute(sql).fetchall()
duck_cursor.execute("INSERT INTO z (m) VALUES ('sad')")
assert duck_rows('FROM z') == [(1, 'glad', 2**127 - 1, 2), (2, 'sad', None, 4)]
assert duck_rows('SELECT *, plus(1), triple(2) FROM v, a, side.s, nameless') == [(2, 1, 4, 5, 2, 6)]
assert duck_rows('FROM other.many') == [(n,) for n in range(4999, -1, -1)]
assert duck_rows('FROM live') == [(1,), (2,)]
assert duck_rows('FROM staff') == [(1, None), (2, 1)]
assert sorted(duck_rows('FROM both_')) == [(3, 1), (3, 2)]
assert duck.sql('FROM over_frame').fetchall() == [(1,), (2,)]
chosen = duck_rows("SELECT getvariable('chosen'), current_setting('TimeZone')")
assert chosen == [([1, 2], 'Asia/Tokyo')]
assert duck_rows('SELECT index_name FROM duckdb_indexes()') == [('by_mood',)]
assert duck_file.sql('FROM d').fetchall() == [(6,)]
assert duckdb.sql('FROM in_default').fetchall() == [(8,)]
assert duckdb.sql('FROM of_relation').fetchall() == [(1,), (2,)]
assert duck_fixed.sql('FROM f').fetchall() == [(7,)]
assert default is duckdb.connect(':default:')
""",
    ),
}

MODELS = {
    "scikit-learn": (
        """
import numpy as np, scipy.sparse, statsmodels.api as sm, sympy, xarray, networkx
import lightgbm, numba, xgboost, pandas as pd, plotly.io as pio, tqdm
tqdm.tqdm.pandas(disable=True); pio.templates.default = 'none'
from sklearn import ensemble, pipeline, preprocessing
X = np.random.rand(60, 3); y = X[:, 0] > 0.5
models = [
    pipeline.make_pipeline(
        preprocessing.FunctionTransformer(lambda x: x * 2), ensemble.RandomForestClassifier(5)),
    xgboost.XGBClassifier(n_estimators=2), lightgbm.LGBMClassifier(n_estimators=2, verbose=-1)]
predicted = [each.fit(X, y).predict_proba(X) for each in models]
fitted = sm.OLS(y, X).fit(); sparse = scipy.sparse.csr_matrix(X); symbol = sympy.Symbol('s')
formula = sympy.sin(symbol); cube = xarray.DataArray(X, dims=['a', 'b'])
graph = networkx.path_graph(4)
def squared(x): return x * x
rows = pd.DataFrame({'y': X[:, 0], 'x': X[:, 1], 'g': list('abc') * 20})
by_formula = sm.OLS.from_formula('y ~ C(g) + np.log(x) + center(squared(x))', rows).fit()
forecast = by_formula.predict(rows[:2]); by_formula.summary()
@numba.njit
def jitted(x): return x + 1
jitted(1)
""",
        """
assert all((each.predict_proba(X) == was).all() for each, was in zip(models, predicted))
assert np.allclose(fitted.params, sm.OLS(y, X).fit().params) and (sparse.toarray() == X).all()
assert formula.diff(symbol) == sympy.cos(symbol) and cube.sum('b').shape == (60,)
assert networkx.diameter(graph) == 3 and jitted(2) == 3 and pio.templates.default == 'none'
assert by_formula.predict(rows[:2]).equals(forecast) and by_formula.summary()
assert pd.Series([-1]).progress_apply(abs).tolist() == [1]
""",
    ),
    "torch": (
        """
import copy, torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)
    def forward(self, x): return self.layer(x)
def train(net, optimizer):
    optimizer.zero_grad(); loss = net(inputs).pow(2).mean(); loss.backward(); optimizer.step()
    return loss
inputs = torch.from_numpy(X).float(); net = Net(); optimizer = torch.optim.Adam(net.parameters())
loss = train(net, optimizer); gradient = net.layer.weight.grad.tolist()
copied = copy.deepcopy((net, optimizer)); train(*copied); expected = copied[0].layer.weight.tolist()
whole = torch.zeros(4); half = whole[2:]; as_array = whole.numpy()
lent = np.zeros(2); borrower = torch.from_numpy(lent); torch.manual_seed(3); torch.rand(1)
""",
        """
assert net.layer.weight.grad.tolist() == gradient and loss.item() > 0
train(net, optimizer); half[0] = 1; lent[1] = 2
assert net.layer.weight.tolist() == expected and whole[2] == as_array[2] == 1 and borrower[1] == 2
assert torch.rand(1) == torch.rand(2, generator=torch.Generator().manual_seed(3))[1]
""",
    ),
}


def run(session, code, **body):
    execution = session.execute(code, **body)
    assert execution["status"] == "ok", execution["text"]
    return execution


def carry(session, cases, stops=1, counts=True, lost=()):
    """Runs each case's first cell, stops and wakes the session, and runs the second cells."""
    for cell, _ in cases.values():
        count = run(session, cell)["execution_count"]
    for _ in range(stops):
        assert session.post("/stop", {}).expect(200).json["saved"]["not_carried"] == [*lost]
        assert session.post("/resume").expect(200).json["not_carried"] == [*lost]
    for number, (_, check) in enumerate(cases.values(), count + 1):
        assert run(session, check)["execution_count"] == number or not counts
