"""Starts a long cell, watches its output, leaves, and picks it up again where it left off."""

from cellblock import Client

COUNT_PRIMES = """
import math, time

found = 0
for block in range(10):
    numbers = range(max(2, block * 10_000), (block + 1) * 10_000)
    found += sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers)
    print(f"{found} primes below {numbers.stop}", flush=True)
    time.sleep(0.1)
found
"""

with Client().create_session() as session:
    job = session.start(COUNT_PRIMES, timeout_s=600)

    cursor = None
    for event in job.events():
        print(event.text, end="", flush=True)
        cursor = event.id or cursor
        if "\n" in event.text:
            break
    print("-- gone, while the cell runs on --")

    # The session's id, the job's id and the cursor are all that another process would need.
    same_job = Client().session(session.id).job(job.id)
    for event in same_job.events(after=cursor):
        print(event.text, end="", flush=True)

    print("result:", same_job.wait().check().outputs[-1]["data"]["text/plain"])
