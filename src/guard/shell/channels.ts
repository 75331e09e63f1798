import { Origin, UNKNOWN, unknown } from '../marks.ts';
import type { Machine } from './machine.ts';

/** What a descriptor leads to. */
export interface Channel {
  /** The text that a program would read. Reading a file is recorded as an effect only if `discloses` is true. */
  read(discloses: boolean): string;
  write(text: string): void;
}

export class Pipe implements Channel {
  text: string;

  constructor(text = '') {
    this.text = text;
  }

  read(): string {
    return this.text;
  }

  write(text: string): void {
    this.text += text;
  }
}

export const TERMINAL: Channel = { read: () => UNKNOWN, write: () => {} };

export function socket(machine: Machine, host: string): Channel {
  return {
    read: () => unknown(Origin.remote | Origin.socket),
    write: (text) => send(machine, host, text),
  };
}

/** Records text sent to a host or a URL. Text sent to a loopback address stays on the machine, and is ignored. */
export function send(machine: Machine, destination: string, text: string): void {
  const loopback = /^(?:\w+:\/\/)?(?:localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])(?::\d*)?(?:\/|$)/;
  if (!loopback.test(destination)) machine.recordFlow('send', text);
}

export function file(machine: Machine, path: string, tree: boolean): Channel {
  const opened = machine.files.get(path);
  return {
    read(discloses) {
      if (discloses) machine.record({ kind: 'read', path, tree });
      // A file that is open can still be read after it has been deleted.
      return (machine.files.has(path) ? undefined : opened) ?? machine.content(path, tree);
    },
    write: (text) => machine.append(path, text),
  };
}
