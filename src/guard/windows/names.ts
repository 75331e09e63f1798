import { isKnown } from '../marks.ts';
import { asGlob } from '../paths.ts';
import { lookUp, unknownVariable } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';

const USUAL_VARIABLES = new Map(
  Object.entries({
    SYSTEMDRIVE: 'C:',
    HOMEDRIVE: 'C:',
    HOMEPATH: '\\Users\\~',
    SYSTEMROOT: 'C:\\Windows',
    WINDIR: 'C:\\Windows',
    PROGRAMFILES: 'C:\\Program Files',
    'PROGRAMFILES(X86)': 'C:\\Program Files (x86)',
    PROGRAMDATA: 'C:\\ProgramData',
  }),
);

/** Reads an environment variable. Names are case-insensitive on Windows. */
export function environmentVariable(shell: Shell, written: string): string {
  const name = written.toUpperCase();
  const value = lookUp(shell, name === 'CD' ? 'PWD' : name)?.[0] ?? USUAL_VARIABLES.get(name);
  if (value === undefined) shell.machine.record({ kind: 'variable', name });
  return value ?? unknownVariable(name);
}

/** Converts a Windows path for the program models. Wildcards expand even in quotes, since the command expands them. */
export function windowsPath(shell: Shell, path: string): string {
  const plain = path
    .replace(/^\\\\\.\\PhysicalDrive.*/i, '/dev/sda')
    .replace(/^\\(?!\\)/, 'C:\\')
    .replaceAll('\\', '/')
    .replace(/^~(?=\/|$)/, () => shell.machine.place.home)
    .replace(/(?<![^/])\*\.\*$/, '*');
  return isKnown(plain) || plain.includes('*') ? plain.replace(/(?<!\uffff|^\/\/)[*?]/g, asGlob) : plain;
}
