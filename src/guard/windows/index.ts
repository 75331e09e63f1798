import { Origin, UNKNOWN } from '../marks.ts';
import type { Model, Models } from '../programs/model.ts';
import type { Shell } from '../shell/shell.ts';
import { runCmd } from './cmd.ts';
import { runPowerShell } from './powershell.ts';

const HERE_STRING = /@(['"])\r?\n[\s\S]*?(?:\n\1@|$)|<#[\s\S]*?(?:#>|$)/g;
const QUOTED = /'[^']*'|"[^"]*"|(?<!\S)#.*/g;
/** Bash would take `$HOME\tmp` for another user's home, and `[Console]::`, `| ?` or a `` `n `` for the start of a program. */
const MISREAD_BY_BASH = /(?<=\$HOME|\$PWD|\.)\\(?=[\w.])|(?<![\w/])\[(?=[a-z][\w.]{2})|(?<=\| ?)\?|`(?=[nt]|r`)/gi;
const COMMAND_START = String.raw`(?:^|[\n;&|({])[ \t@]{0,32}`;
const POWERSHELL_SIGNS = [
  // A cmdlet, but not `add-apt-repository`.
  new RegExp(`${COMMAND_START}[A-Z][a-z]{1,12}-[A-Z][a-z]`),
  /\b[a-z]{3,6}-(?:item|childitem|content|location|volume|disk|partition|expression|process)(?![\w.-])/i,
  new RegExp(
    String.raw`${COMMAND_START}(?:(?:ri|rd|del|erase|gci|gc|iex|iwr|irm|diskpart)(?![\w.=-])|\$[\w:]+ ?=|\[[\w.]+\]::)`,
    'i',
  ),
  /\$\{?env:|\s[-–](?:rec|recurse|fo)\b|\b(?:rm|rmdir) [^\n]{0,256} -force\b|\s(?:[a-z]:|~|\$home)\\/i,
];
const CMD_SIGN =
  /\b(?:rd|rmdir|del|erase)\b[^\n]{0,256}\/s\b|\bcd \/d |\brobocopy |\bformat(?:\.com)? .{0,64}\b[a-z]:|%USERPROFILE%/i;

/**
 * Follows a command line from a tool that does not say which shell it has. On Windows, agents send PowerShell to a tool
 * named `shell`. A sign of Windows may mislead, so the line is always read as bash too.
 */
export function runCommandLine(shell: Shell, text: string): void {
  const withoutHereStrings = text.replace(HERE_STRING, (found) => (/[@>]$/.test(found) ? ' ' : found));
  const bare = withoutHereStrings.replace(QUOTED, (quoted) => (/^".*\$\{?env:/is.test(quoted) ? '$env:' : "''"));
  // Neither of Windows's shells has here-documents.
  const shows = (sign: RegExp): boolean => !bare.includes('<<') && sign.test(bare);
  const isPowerShell = POWERSHELL_SIGNS.some(shows);
  if (isPowerShell) runPowerShell(shell.fork(), text);
  if (shows(CMD_SIGN)) runCmd(shell.fork(), text);
  shell.source(isPowerShell ? forBash(withoutHereStrings) : text);
}

function forBash(powerShell: string): string {
  return powerShell.replace(MISREAD_BY_BASH, '/').replace(/\b(?:set|push)-location\b(?: -\w+)?/gi, 'cd');
}

const powershell: Model = (shell, args) => {
  const flag = args.findIndex((arg) => /^(?:--?|\/)(?:c|com\w*|f|file|e|ec|enc\w*)$/i.test(arg));
  const kind = /\w/.exec(args[flag] ?? '')?.[0].toLowerCase();
  const isOperand = (arg: string, index: number): boolean =>
    !arg.startsWith('-') && !/^-(?:e[xp]|w|o|in?[pf]|conf|se)/i.test(args[index - 1] ?? '');
  const start = flag < 0 ? args.findIndex(isOperand) : flag + 1;
  const given = start < 0 ? '-' : args[start];
  const own = start < 0 ? args : args.slice(0, start + 1);
  if (given === undefined || own.some((arg) => /^--?(?:version|help|[vh?])$/i.test(arg))) return;
  const child = shell.spawn();
  if (kind === 'e') {
    shell.machine.record({ kind: 'execute', origins: Origin.scrambled });
    runPowerShell(child, Buffer.from(given, 'base64').toString('utf16le'));
  } else {
    // With no flag, `pwsh` takes a file and `powershell` a command.
    if (kind !== 'f' && given !== '-') runPowerShell(child, args.slice(start).join(' '));
    if (kind !== 'c' || given === '-') runPowerShell(child, shell.load(given));
  }
  if (args.some((arg) => /^-noexit$/i.test(arg))) runPowerShell(child, shell.input(false));
  shell.print(UNKNOWN);
};

const cmd: Model = (shell, args) => {
  // Git Bash takes `/c` for a drive, so there it is written `//c`.
  const flag = args.findIndex((arg) => /^\/\/?[ck]\b/i.test(arg));
  const words = [args[flag]?.replace(/^\/+./, '') ?? '', ...args.slice(flag + 1)].filter(Boolean);
  const quoted = words.map((word, at) =>
    at > 0 && word.includes(' ') ? `"${word}"` : word.replace(/^\/(?=\/\w$)/, ''),
  );
  runCmd(shell.spawn(), flag < 0 ? shell.input(false) : quoted.join(' '));
  shell.print(UNKNOWN);
};

export const WINDOWS_SHELLS: Models = { 'pwsh powershell': powershell, cmd };
