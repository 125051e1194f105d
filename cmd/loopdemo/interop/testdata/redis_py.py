"""Drives the server on the port in argv[1] with redis-py's default settings."""
import sys

import redis

r = redis.Redis(host="127.0.0.1", port=int(sys.argv[1]))
assert r.set("lease", "me", nx=True, px=60000)
assert r.set("lease", "you", nx=True) is None
assert r.pipeline().set("k", "v").get("k").rpush("jobs", "a").execute() == [True, b"v", 1]
assert tuple(r.blpop("jobs")) == (b"jobs", b"a")
assert r.blpop("jobs", 0.01) is None
assert r.info()["db0"] == {"keys": 2, "expires": 1}

try:
    r.pipeline().set("refused", "v").execute_command("NOSUCHCOMMAND").execute()
except redis.ResponseError:
    assert r.get("refused") is None
else:
    raise AssertionError("a transaction with an unknown command ran")

# redis-py writes all of a pipeline before it reads.
key, value, count = "k" * 200, b"v" * 200, 60000
r.set(key, value)
pipeline = r.pipeline(transaction=False)
for _ in range(count):
    pipeline.get(key)
assert pipeline.execute() == [value] * count
print("ok")
