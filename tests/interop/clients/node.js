// node-redis and ioredis with their default options. Prints one line for each.
import Redis from "ioredis";
import { createClient } from "redis";

const port = Number(process.env.REDIS_PORT);

const client = await createClient({ socket: { host: "127.0.0.1", port } }).connect();
const subscriber = await client.duplicate().connect();
const { promise, resolve } = deferred();
await subscriber.subscribe("news", resolve);
await client.publish("news", "hello");
const replies = await client.multi().zAdd("a", { score: 1.5, value: "ann" }).setBit("b", 7, 1).bitCount("b").exec();
console.log(JSON.stringify([replies, await client.zScore("a", "ann"), await promise]));
await Promise.all([client.quit(), subscriber.quit()]);

const io = new Redis(port, "127.0.0.1");
io.defineCommand("likes", { numberOfKeys: 1, lua: "return redis.call('zcard', KEYS[1])" });
const piped = await io.pipeline().zadd("a", 2, "bob").likes("a").bzpopmax("a", 1).exec();
console.log(JSON.stringify(piped.map(([error, reply]) => error ?? reply)));
await io.quit();

function deferred() {
  let resolve;
  return { promise: new Promise((done) => (resolve = done)), resolve };
}
