// ioredis as a cluster client.
import { Cluster } from "ioredis";

const cluster = new Cluster([{ host: "127.0.0.1", port: Number(process.env.REDIS_PORT) }]);
console.log(await cluster.incr("visits"));
cluster.disconnect();
