import { posix } from 'node:path';
import { GLOB, isKnown, UNKNOWN } from './marks.ts';

const MAX_PATH = 1024;
const USUAL_HOME =
  /^(?:\/(?:var\/)?home\/[^/]+|\/Users\/(?!Shared\b)[^/]+|(?:\/var)?\/root|\/mnt\/[a-z]\/users\/(?!public\b)[^/]+)(?=\/|$)/;
const EVERY_ENTRY = /(?:^|\/)\.?(?:\uffff+\*)+$|\/\.\uffff\[[!^]\.\]\uffff\*$/;

const SYSTEM_DIRECTORIES =
  `/ /bin /boot /dev /etc /home /lib /lib32 /lib64 /libx32 /media /mnt /nix /opt /proc /run /sbin /srv /sys
  /tmp /usr /var /usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/share /var/lib /Applications /Library /System /Users
  /Volumes /private /private/etc /private/tmp /private/var`.split(/\s+/);

/** System directories on any Windows drive, relative to where WSL mounts the drive. */
const WINDOWS_DIRECTORIES = '|/windows|/windows/system32|/program files|/program files (x86)|/programdata|/users'.split(
  '|',
);
const DRIVE = /^\/mnt\/[a-z](?=\/|$)/;
/** `C:\`, `\\?\C:\`, and Git Bash's, Cygwin's and WSL's names for it. */
const DRIVE_SPELLING = /^(?:(?:[\\/]{2}[?.][\\/])?([a-z]):|\/([c-h])|\/(?:mnt|cygdrive)\/([a-z]))(?=[\\/]|$)/i;

/** Stands for the absolute path of the folder that the call starts in, where that is not known. */
const START = `${UNKNOWN}PWD${UNKNOWN}`;

/** Stands for everything below a directory, at any depth, as `find` lists it. */
export const DESCENDANTS = `${GLOB}*${GLOB}*`;

export function resolvePath(cwd: string, path: string): string {
  if (path === '' || path.length > MAX_PATH || cwd.length > MAX_PATH) return UNKNOWN;
  const plain = path.startsWith(START) ? `.${path.slice(START.length)}` : path;
  const rooted = plain !== path || path.startsWith('/') || !isKnown(path.charAt(0)) || DRIVE_SPELLING.test(path);
  const normal = posix
    .normalize(onOneDrive(rooted ? plain : `${cwd}/${path}`))
    .replace(/^\/proc\/(?:self|1)\/root(?:\/|$)/, '/')
    .replace(`../${START}`, '.');
  return normal.length > 1 && normal.endsWith('/') ? normal.slice(0, -1) : normal;
}

/** Gives a path on a Windows drive one spelling: `C:\Users\Kim` is `/mnt/c/users/kim`. */
function onOneDrive(path: string): string {
  if (!DRIVE_SPELLING.test(path)) return path;
  return path.replace(DRIVE_SPELLING, '/mnt/$1$2$3').replaceAll('\\', '/').toLowerCase();
}

/** A resolved path as `pwd` would print it, which still leads to the same place after a `cd`. */
export function absolute(path: string): string {
  if (path === '.') return START;
  return path.startsWith('/') || !isKnown(path.charAt(0)) ? path : `${START}/${path}`;
}

export function baseName(path: string): string {
  return posix.basename(path);
}

export function isBelow(path: string, directory: string): boolean {
  if (directory === '.') return !/^(?:\/|\.\.?(?:\/|$))/.test(path) && isKnown(path.charAt(0));
  return path !== directory && path.startsWith(directory === '/' ? '/' : `${directory}/`);
}

/** Writes any user's home directory as `~`. */
export function fromHome(path: string, home: string): string {
  if (home !== '/' && (path === home || isBelow(path, home))) return `~${path.slice(home.length)}`;
  return path.startsWith('~') ? `./${path}` : path.replace(USUAL_HOME, '~');
}

export function isSystemDirectory(path: string): boolean {
  const drive = DRIVE.exec(path)?.[0];
  return (drive ? WINDOWS_DIRECTORIES : SYSTEM_DIRECTORIES).some((directory) => names(path, (drive ?? '') + directory));
}

/** Whether a tree contains the project's folder. Home and system directories are left to their own guards. */
export function takesProject(tree: string, project: string, home: string): boolean {
  const directory = wholeDirectory(tree);
  if (project === '.') return tree === '.' || directory === '..';
  if (isSystemDirectory(directory) || fromHome(directory, home) === '~') return false;
  return names(tree, project.split('/', tree.split('/').length).join('/'));
}

/** Reduces `dir/*` to `dir`, since both cover the same files. */
export function wholeDirectory(path: string): string {
  const directory = path.replace(EVERY_ENTRY, '');
  return directory || (path.startsWith('/') ? '/' : '.');
}

/** Whether a path, which may hold wildcards, names the given plain path. */
export function names(path: string, plain: string): boolean {
  if (!path.includes(GLOB)) return path === plain;
  const wanted = plain.split('/');
  const segments = path.split('/', wanted.length + 1);
  return segments.length === wanted.length && segments.every((segment, at) => namesEntry(segment, wanted[at] ?? ''));
}

export function namesOrIsBelow(path: string, plain: string): boolean {
  if (!path.includes(GLOB)) return path === plain || isBelow(path, plain);
  return names(path.split('/', plain.split('/').length).join('/'), plain);
}

function namesEntry(segment: string, entry: string): boolean {
  if (!segment.includes(GLOB)) return segment === entry;
  if (entry.startsWith('.') && !segment.startsWith('.')) return false;
  return entry !== '' && entry !== '~' && matchesPattern(segment, entry);
}

/** Shell pattern matching in at most pattern × text steps. A regular expression could take exponential time. */
export function matchesPattern(pattern: string, text: string): boolean {
  const tokens =
    pattern
      .replaceAll(GLOB, '')
      .replace(/\[\[:\w+:\]\]/g, '?')
      .match(/\[[^\]]{1,32}\]|./gs) ?? [];
  let token = 0;
  let star = -1;
  let starAt = 0;
  for (let at = 0; at < text.length; ) {
    if (tokens[token] === '*') {
      star = token++;
      starAt = at;
    } else if (matchesCharacter(tokens[token] ?? '', text.charAt(at))) {
      token++;
      at++;
    } else if (star >= 0) {
      token = star + 1;
      at = ++starAt;
    } else return false;
  }
  return tokens.slice(token).every((rest) => rest === '*');
}

function matchesCharacter(token: string, character: string): boolean {
  if (token.length <= 1) return token === '?' || token === character;
  const negated = token[1] === '!' || token[1] === '^';
  const ranges = token.slice(negated ? 2 : 1, -1).match(/.-.|./gs) ?? [];
  return negated !== ranges.some((range) => range.charAt(0) <= character && character <= range.slice(-1));
}

/** Marks every wildcard in the text as one to expand. */
export function asGlob(text: string): string {
  return text.replace(/[*?[]/g, `${GLOB}$&`);
}
