// Starting a thread costs more than most tests do, and each ledger starts two. So `npm test` runs the real SQLite
// worker's code on threads that it reuses. The system tests start threads as the product does.
import { EventEmitter } from 'node:events';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

const { MessageChannel, Worker } = process.getBuiltinModule('node:worker_threads');
const SOURCE = new URL('../../src/store/drivers/sqlite-worker.ts', import.meta.url);

/** Runs the worker's code afresh for each port that it is sent, and answers once that port and its file are closed. */
const THREAD = `
  const threads = require('node:worker_threads');
  require('node:v8').setFlagsFromString('--expose-gc');
  const collectGarbage = require('node:vm').runInNewContext('gc');
  const runWorker = new Function('require', threads.workerData);

  threads.parentPort.on('message', ({ parentPort, workerData }) => {
    parentPort.once('close', () => {
      parentPort.removeAllListeners();
      // libsql keeps a file open until its statements are collected.
      collectGarbage();
      setImmediate(() => threads.parentPort.postMessage('free'));
    });
    runWorker((name) => (name === 'node:worker_threads' ? { parentPort, workerData } : require(name)));
  });
`;

const freeThreads: InstanceType<typeof Worker>[] = [];
let workerCode: string | undefined;

function startThread() {
  workerCode ??= buildSync({
    entryPoints: [fileURLToPath(SOURCE)],
    bundle: true,
    write: false,
    packages: 'external',
    platform: 'node',
    define: { 'import.meta.url': JSON.stringify(SOURCE) },
  }).outputFiles[0].text;
  const thread = new Worker(THREAD, { eval: true, workerData: workerCode, execArgv: [] });
  thread.unref();
  return thread;
}

/** The part of `Worker` that the SQLite driver uses. */
class ReusedWorker extends EventEmitter {
  readonly #port;

  constructor(workerData: unknown) {
    super();
    const thread = freeThreads.pop() ?? startThread();
    const { port1, port2: parentPort } = new MessageChannel();
    this.#port = port1.on('message', (message) => this.emit('message', message));
    thread.postMessage({ parentPort, workerData }, [parentPort]);
    thread.once('message', () => {
      freeThreads.push(thread);
      this.emit('exit', 0);
    });
  }

  /** No test here cuts the power, so none need wait for the disk. */
  postMessage(job) {
    const isAboutFlushing = job.query?.text.startsWith('PRAGMA synchronous');
    this.#port.postMessage(isAboutFlushing ? { ...job, query: { text: 'PRAGMA synchronous = OFF', values: [] } } : job);
  }

  ref() {
    this.#port.ref();
  }

  unref() {
    this.#port.unref();
  }
}

/** Node's `Worker`, except that a SQLite worker gets a used thread. */
export const WorkerWithReuse = new Proxy(Worker, {
  construct: (_, [file, options]) =>
    /sqlite-worker/.test(file) ? new ReusedWorker(options.workerData) : new Worker(file, options),
});
