// Drives the server on the port in argv[2] with the default settings of ioredis.
const assert = require("node:assert/strict");
const Redis = require("ioredis");

async function main() {
  const redis = new Redis(Number(process.argv[2]), "127.0.0.1");
  assert.equal(await redis.set("lease", "me", "NX", "PX", 60000), "OK");
  assert.equal(await redis.set("lease", "you", "NX"), null);
  assert.deepEqual(await redis.multi().rpush("jobs", "a").get("lease").exec(), [[null, 1], [null, "me"]]);
  assert.deepEqual(await redis.pipeline().blpop("jobs", 0).dbsize().exec(), [[null, ["jobs", "a"]], [null, 1]]);
  assert.equal(await redis.blpop("jobs", 0.01), null);
  assert.equal(await redis.quit(), "OK");
  console.log("ok");
}

main();
