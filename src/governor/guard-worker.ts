import { parentPort } from 'node:worker_threads';
import { judgeAction } from '../guard/index.ts';

export type Job = Parameters<typeof judgeAction>;

parentPort?.on('message', (job: Job) => parentPort?.postMessage(judgeAction(...job)));
