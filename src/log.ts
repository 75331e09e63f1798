import pino, { type DestinationStream, type LevelWithSilent, type Logger } from 'pino';
import { wantsColor } from './color.ts';

export type { Logger } from 'pino';

export interface LoggerOptions {
  /** `info` by default. */
  readonly level?: LevelWithSilent | undefined;
  /** Takes the lines, as JSON, in place of stderr. */
  readonly destination?: DestinationStream | undefined;
}

/** Lines are dropped while this much waits for a reader that has stalled. */
const MAX_BACKLOG_BYTES = 4 * 1024 ** 2;

function ignore(): void {}

async function stderrDestination(): Promise<DestinationStream> {
  const { stderr } = process;
  // Losing the log's reader must not cost anyone the proxy.
  stderr.off('error', ignore).on('error', ignore);
  const format = stderr.isTTY ? await readableFormat() : (line: string): string => line;
  return {
    write(line: string): void {
      if (stderr.writable && stderr.writableLength < MAX_BACKLOG_BYTES) stderr.write(format(line));
    },
  };
}

async function readableFormat(): Promise<(line: string) => string> {
  const { prettyFactory } = await import('pino-pretty');
  return prettyFactory({ colorize: wantsColor(process.stderr), translateTime: 'SYS:HH:MM:ss', singleLine: true });
}

/** Logs to stderr: readable lines on a terminal, and JSON anywhere else. */
export async function createLogger({ level = 'info', destination }: LoggerOptions = {}): Promise<Logger> {
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination ?? (level === 'silent' ? { write: ignore } : await stderrDestination()),
  );
}
