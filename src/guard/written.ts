import { isWhollyUnknown, UNKNOWN, withoutOrigins } from './marks.ts';

/** What earlier calls wrote, as each file's path and text, the newest last. */
export type WrittenFiles = readonly (readonly [path: string, text: string])[];

/** On the wire the working folder is seldom known, so `/work/app/x.sh`, `app/x.sh` and `../x.sh` may all be one file. */
export function recall(files: WrittenFiles, path: string): string | undefined {
  return files.findLast(([other]) => endsIn(path, other) || endsIn(other, path))?.[1];
}

function endsIn(path: string, end: string): boolean {
  if (path.at(-1) !== end.at(-1)) return false;
  return path === end || (!end.startsWith('/') && `/${path}`.endsWith(`/${end.replace(/^(?:\.\.\/)+/, '')}`));
}

/**
 * Those that say something new. Where a text came from is forgotten: to download a script in one call and run it in
 * another is the safer way that the guard itself advises.
 */
export function newlyWritten(files: WrittenFiles, earlier: WrittenFiles): WrittenFiles {
  return files
    .map(([path, text]) => [path, withoutOrigins(text)] as const)
    .filter(([path, text]) => {
      const before = recall(earlier, path);
      return before === undefined ? !isWhollyUnknown(UNKNOWN + text.trim()) : before !== text;
    });
}

export function sizeOf(files: WrittenFiles): number {
  return files.reduce((size, [path, text]) => size + path.length + text.length, 0);
}
