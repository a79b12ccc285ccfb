// A BullMQ queue with priorities, a delay and a retry. Prints the order of work, the results that
// came as events, and the count of completed jobs.
import { Queue, QueueEvents, Worker } from "bullmq";

const options = { connection: { host: "127.0.0.1", port: Number(process.env.REDIS_PORT) } };
const queue = new Queue("jobs", options);
const events = new QueueEvents("jobs", { ...options, lastEventId: "0" });
const jobs = [
  await queue.add("routine", 1, { priority: 9, attempts: 2 }),
  await queue.add("urgent", 2, { priority: 1 }),
  await queue.add("later", 3, { delay: 1500, priority: 99 }),
];
const order = [];
const work = async (job) => {
  order.push(job.name);
  if (job.name === "routine" && job.attemptsMade === 0) throw new Error("once");
  return 2 * job.data;
};
const worker = new Worker("jobs", work, options);
const results = await Promise.all(jobs.map((job) => job.waitUntilFinished(events)));
console.log(JSON.stringify([order, results, await queue.getCompletedCount()]));
await Promise.all([worker, events, queue].map((part) => part.close()));
