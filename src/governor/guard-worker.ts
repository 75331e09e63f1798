import { parentPort } from 'node:worker_threads';
import { examine } from '../guard/index.ts';

export type Job = Parameters<typeof examine>;

parentPort?.on('message', (job: Job) => parentPort?.postMessage(examine(...job)));
