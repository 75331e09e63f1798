import { isWhollyUnknown, UNKNOWN, withoutOrigins } from './marks.ts';
import { fromHome } from './paths.ts';

/** What earlier calls wrote, as each file's path and text, the newest last. */
export type WrittenFiles = readonly (readonly [path: string, text: string])[];

const KEPT = { characters: 512 * 1024, files: 256 };

/**
 * The text that earlier calls wrote to a path. The working folder is seldom known, so `/work/app/x.sh`, `app/x.sh` and
 * `../x.sh` may be one file. The result joins the texts of all possible matches, from the last exact one on.
 */
export function recall(files: WrittenFiles, path: string): string | undefined {
  const own = fromHome(path, '/');
  const alike = files.filter(
    ([other]) =>
      other.at(-1) === path.at(-1) && (endsIn(path, other) || endsIn(other, path) || fromHome(other, '/') === own),
  );
  const certain = alike.findLastIndex(([other]) => other === path);
  return alike.length > 0
    ? [...new Set(alike.slice(Math.max(0, certain)).map(([, text]) => text))].join('\n')
    : undefined;
}

function endsIn(path: string, end: string): boolean {
  return path === end || (!end.startsWith('/') && `/${path}`.endsWith(`/${end.replace(/^(?:\.\.\/)+/, '')}`));
}

/**
 * The files whose text is new or changed. Origins are removed, because downloading a script in one call and running it
 * in another is what the guard itself advises.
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

/** Adds later files to earlier ones, and drops the oldest if there are too many. */
export function withFiles(earlier: WrittenFiles, later: WrittenFiles): WrittenFiles {
  if (later.length === 0) return earlier;
  const paths = new Set(later.map(([path]) => path));
  const fitting = later.filter((file) => sizeOf([file]) <= KEPT.characters);
  const files = [...earlier.filter(([path]) => !paths.has(path)), ...fitting].slice(-KEPT.files);
  while (sizeOf(files) > KEPT.characters) files.shift();
  return files;
}
