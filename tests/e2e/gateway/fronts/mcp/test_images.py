"""Images stay within what clients take: 1 MB a result, and 2,000 pixels a side."""

import base64
import hashlib
import re

import pytest
from mcp import McpError

from support.mcp import text_of
from support.v1 import Session

PRELUDE = """
import base64, hashlib, io, os
from PIL import Image

def noise(width, height):
    return Image.frombytes("RGB", (width, height), os.urandom(3 * width * height))

def show(image, kind="png"):
    file = io.BytesIO()
    image.save(file, kind, compress_level=0)
    print(hashlib.sha256(file.getvalue()).hexdigest())
    display({f"image/{kind}": base64.b64encode(file.getvalue()).decode()}, raw=True)
"""

SCATTER = """
import matplotlib.pyplot as plt, numpy
figure = plt.figure(figsize=(38.4, 21.6), dpi=100)
x, y, colour = numpy.random.default_rng(0).random((3, 40_000))
figure.add_axes((0, 0, 1, 1)).scatter(x, y, c=colour, s=60, alpha=0.6)
"""


def only(transport):
    return pytest.mark.parametrize("agent", [transport], indirect=True, scope="session")


def items(result, kind):
    return [item for item in result.content if item.type == kind]


def digest(*encoded):
    return hashlib.sha256(b"".join(map(base64.b64decode, encoded))).hexdigest()


def examine(agent, encoded, expression):
    """Has a real decoder open an image, as `image`."""
    agent.ok("write_file", path="examined", content=encoded, encoding="base64")
    return agent.run(
        f"import PIL.Image; image = PIL.Image.open('examined'); image.load(); {expression}"
    )


def draw(agent, code):
    result = agent.call("run_code", code=PRELUDE + code)
    assert not result.isError, text_of(result)
    assert len(result.model_dump_json()) < 1_000_000
    return result


@pytest.mark.parametrize("kind", ["png", "jpeg"])
def test_a_small_image_is_sent_as_it_is(agent, kind):
    result = draw(agent, f"show(noise(60, 40), {kind!r})")
    [image] = items(result, "image")
    assert image.mimeType == f"image/{kind}"
    assert digest(image.data) in text_of(result)
    assert not items(result, "resource_link")
    assert result.structuredContent is None, "some clients would drop the image for it"


@only("http")
def test_a_dense_4k_scatter_plot_fits_and_links_to_its_original(agent):
    result = draw(agent, SCATTER)
    [image], [link] = items(result, "image"), items(result, "resource_link")
    assert examine(agent, image.data, "1000 < image.width <= 1568") == "True"
    assert str(link.uri) in text_of(result)

    [original] = agent.read_resource(link.uri).contents
    assert original.mimeType == "image/png"
    assert len(base64.b64decode(original.blob)) == link.size > 5_000_000
    assert examine(agent, original.blob, "image.width >= 3840") == "True"


@only("stdio")
def test_an_original_too_large_for_one_message_comes_in_parts(agent):
    result = draw(agent, "show(Image.new('RGB', (2100, 1400), 'red'))")
    [link] = items(result, "resource_link")
    with pytest.raises(McpError, match=r"up to \?part=2"):
        agent.read_resource(link.uri)
    parts = [agent.read_resource(f"{link.uri}?part={n}").contents[0].blob for n in (1, 2)]
    assert digest(*parts) in text_of(result)
    for wrong in (f"{link.uri}?part=3", f"{link.uri}9", f"{link.uri}/", "cellblock://other"):
        with pytest.raises(McpError) as raised:
            agent.read_resource(wrong)
        assert raised.value.error.code == -32002


def test_a_wide_image_of_few_bytes_is_scaled_and_keeps_its_look(agent):
    result = draw(agent, "show(Image.new('RGBA', (3136, 10), (0, 0, 0, 0)))")
    [image] = items(result, "image")
    look = examine(agent, image.data, "image.size, image.getpixel((0, 0))")
    assert look == "((1568, 5), (255, 255, 255))"


@only("http")
def test_many_images_share_one_allowance(agent):
    result = draw(
        agent, "for side in [400, 10, 400, 10, 10, 10, 10, 10, 10]: show(noise(side, side))"
    )
    images = items(result, "image")
    assert [digest(image.data) in text_of(result) for image in images[:3]] == [False, True, False]
    assert len(images) == 8 and "first 8 of 9 images" in text_of(result)


def test_what_is_no_image_is_left_out_with_the_cause(agent):
    code = "display({'image/png': 'AAAA'}, {'image/svg+xml': '<svg/>'}, raw=True)"
    result = draw(agent, code)
    assert not items(result, "image")
    assert re.search(r"Image 1 is not shown: .*cannot identify image", text_of(result))
    assert "Image 2 is not shown: it is SVG" in text_of(result)
    svg = agent.read_resource(items(result, "resource_link")[1].uri).contents[0]
    assert base64.b64decode(svg.blob) == b"<svg/>"


def test_an_image_file_is_read_as_an_image(agent):
    draw(agent, "Image.new('P', (2500, 50)).save('wide.gif')")
    result = agent.call("read_file", path="wide.gif")
    assert [image.mimeType for image in items(result, "image")] == ["image/png"]
    assert "the file wide.gif" in text_of(result)


def test_without_pillow_the_original_is_still_offered_by_url(gateway, agent_of):
    with Session.create(gateway, env={"PYTHONPATH": "/home/user/hide"}) as session:
        agent = agent_of(gateway)
        session.execute(PRELUDE)
        agent.ok("write_file", path="hide/PIL.py", content="raise ImportError", session=session.id)
        result = agent.call("run_code", code="show(noise(2500, 2))", session=session.id)
        assert not result.isError and not items(result, "image")
        assert "pillow is not installed" in text_of(result)

        original = gateway.get(re.search(r"GET (\S+)\)", text_of(result))[1]).expect(200).body
        assert hashlib.sha256(original).hexdigest() in text_of(result)
        assert session.get("/commands").json["commands"] == []
