import pino, { type DestinationStream, type LevelWithSilent, type Logger } from 'pino';
import { wantsColor } from './color.ts';
import { printable } from './text.ts';

export type { Logger } from 'pino';

export interface LoggerOptions {
  /** `info` by default. */
  readonly level?: LevelWithSilent | undefined;
  /** Receives the JSON lines instead of stderr. */
  readonly destination?: DestinationStream | undefined;
}

/** New lines are dropped while this many bytes are waiting for a stalled reader. */
const MAX_BACKLOG_BYTES = 4 * 1024 ** 2;
const GATHER_MS = 10;
const LONGEST_FIELD = 4000;

let droppedLines = 0;

/** The number of lines dropped since start-up because nothing was reading the log. */
export function logLinesDropped(): number {
  return droppedLines;
}

function ignore(): void {}

async function stderrDestination(): Promise<DestinationStream> {
  const { stderr } = process;
  // The proxy must keep running if the process that reads its log goes away.
  stderr.off('error', ignore).on('error', ignore);
  const write = (text: string): void => {
    if (stderr.writable && stderr.writableLength < MAX_BACKLOG_BYTES) stderr.write(text);
    else droppedLines += text.split('\n').length - 1;
  };
  if (!stderr.isTTY) return { write: gathering(write) };
  // Node's writes to a terminal block, so Ctrl-S would freeze all traffic. There is no public API to turn that off.
  (stderr as { _handle?: { setBlocking?(isBlocking: boolean): void } })._handle?.setBlocking?.(false);
  const format = await readableFormat();
  return { write: (line) => write(format(line)) };
}

/** Writes a line at once, then batches the lines of the next few milliseconds into one system call. */
function gathering(write: (text: string) => void): (line: string) => void {
  let waiting: string | undefined;
  const flush = (): void => {
    if (waiting) write(waiting);
    waiting = undefined;
  };
  process.once('exit', flush);
  return (line) => {
    if (waiting !== undefined) {
      waiting += line;
      return;
    }
    write(line);
    waiting = '';
    setTimeout(flush, GATHER_MS);
  };
}

async function readableFormat(): Promise<(line: string) => string> {
  const { prettyFactory } = await import('pino-pretty');
  const pretty = prettyFactory({ colorize: wantsColor(process.stderr), translateTime: 'SYS:HH:MM:ss' });
  return (line) => {
    // The `certificate` field is left out, because the message already gives its content in readable form.
    const { level, time, msg, certificate: _certificate, ...fields } = JSON.parse(line) as Record<string, unknown>;
    const pairs = Object.entries(fields).map(([key, value]) => `${key}=${readableValue(value)}`);
    return pretty({ level, time, msg: `${msg}  ${pairs.join(' ')}`.trimEnd() });
  };
}

/** Quoted unless it is one plain word, so that a name from a client cannot pass for another field. */
function readableValue(value: unknown): string {
  const isPlain = typeof value === 'string' && /^[\w.:/@-]+$/.test(value);
  return printable(isPlain ? value : JSON.stringify(value), LONGEST_FIELD);
}

/** Logs to stderr: readable lines on a terminal, and JSON anywhere else. */
export async function createLogger({ level = 'info', destination }: LoggerOptions = {}): Promise<Logger> {
  const log = pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination ?? (level === 'silent' ? { write: ignore } : await stderrDestination()),
  );
  let reported = droppedLines;
  if (destination || level === 'silent') return log;
  process.stderr.on('drain', () => {
    if (droppedLines > reported)
      log.warn(`${droppedLines - reported} log lines were dropped while nothing read the log`);
    reported = droppedLines;
  });
  return log;
}
