import { Argument, InvalidArgumentError } from 'commander';
import { errorCode, UsageError } from '../base/errors.ts';
import { homeFolder } from '../config/sources.ts';
import { findJournal, type Journal } from '../journal/journal.ts';

// What `report`, `diff` and `undo` share. They read no settings, so they work when the configuration is broken.

export function runArgument(): Argument {
  return new Argument('[run]', "a run's id or name (default: the latest run in this folder)");
}

export function stepNumber(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Use the number of a step in `uhaa report`, counted from 1.');
}

export function openJournal(reference: string | undefined): Journal {
  return findJournal(homeFolder(process.env), reference, currentFolder());
}

/** The agent may have deleted the very folder that the shell is in. */
export function currentFolder(): string {
  try {
    return process.cwd();
  } catch (error) {
    if (errorCode(error) === 'ENOENT' && process.env.PWD) return process.env.PWD;
    throw new UsageError("the current folder is gone; change to another, and give the run's id");
  }
}
