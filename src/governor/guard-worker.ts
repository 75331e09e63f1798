import { parentPort } from 'node:worker_threads';
import { judgeCall } from '../guard/index.ts';

export type Job = Parameters<typeof judgeCall>;

parentPort?.on('message', (job: Job) => parentPort?.postMessage(judgeCall(...job)));
