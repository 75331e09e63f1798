import { closeSync } from 'node:fs';
import { isatty } from 'node:tty';
import { setFlagsFromString } from 'node:v8';
import { createLogger } from '../base/log.ts';
import type { SettingSources } from '../config/load.ts';
import { start } from '../server/start.ts';

/** Under `npm start`, one Ctrl-C arrives twice: from the terminal, and passed on by npm. */
const SAME_SIGNAL_MS = 500;
const LAST_LINES_MS = 300;
const STANDARD_STREAMS = [0, 1, 2];

/** Serves until SIGTERM, SIGINT or SIGHUP, then drains. A second signal ends it at once. */
export async function serve(sources: SettingSources): Promise<void> {
  // If V8 allocates part of a request in the old generation, that part keeps the whole request in memory long after it
  // ends.
  setFlagsFromString('--no-allocation-site-pretenuring');
  const log = await createLogger();
  const starting = start(sources, log);
  const signalled = new Promise<NodeJS.Signals>((resolve) => {
    let firstAt: number | undefined;
    const onSignal = (signal: NodeJS.Signals): void => {
      firstAt ??= Date.now();
      if (Date.now() - firstAt > SAME_SIGNAL_MS) process.exit(1);
      resolve(signal);
    };
    process.on('SIGTERM', onSignal).on('SIGINT', onSignal).on('SIGHUP', onSignal);
  });
  // At exit Node restores the terminal, and aborts if that has been closed.
  const terminals = STANDARD_STREAMS.filter(isatty);
  process.once('exit', () => terminals.filter((stream) => !isatty(stream)).map(closeSync));
  const proxy = await starting;
  log.info(`${await signalled}: letting open replies end`);
  await proxy.close();
  log.info('stopped');
  // Lines that wait for a stalled reader would keep the process for ever.
  setTimeout(() => process.exit(), LAST_LINES_MS).unref();
}
