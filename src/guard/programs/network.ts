import { DOWNLOAD, UNKNOWN } from '../marks.ts';
import { among, Options, splitAt } from '../options.ts';
import { baseName } from '../paths.ts';
import { type Channel, Pipe, send, socket, TERMINAL } from '../shell/channels.ts';
import { exported } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import { copy } from './files.ts';
import { listed, type Model, type Models, splitQuoted, withOptions } from './model.ts';

const CURL_DATA = '-d -H --data --data-binary --data-ascii --json --header --proxy-header';
const CURL_NAMED_DATA = '--data-urlencode --url-query --variable';
const CURL_VALUED = `${CURL_DATA} ${CURL_NAMED_DATA} -F -T -o -X -u -A -e -b -c -K -m -w -x -E -r -C -D -U -y -Y -z -P -Q -t \
--form --form-string --data-raw --upload-file --output --output-dir --url --request --user --user-agent --referer \
--cookie --cookie-jar --config --max-time --connect-timeout --retry --write-out --proxy --proto --cert --key --cacert \
--capath --resolve --range --dump-header --netrc-file --unix-socket --limit-rate --oauth2-bearer`;
const WGET_VALUED = `-O -P -o -a -i -e -t -T -U --output-document --directory-prefix --input-file --post-file \
--body-file --post-data --body-data --header --method --user-agent --user --password --ca-certificate`;
const SSH_VALUED = '-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w';
const RSYNC_VALUED = `-e -f -T --rsh --rsync-path --exclude --include --exclude-from --include-from --files-from \
--filter --port --password-file --chmod --chown --link-dest --backup-dir --log-file --timeout --bwlimit --max-size`;

/** The host of `host:path` or of a URL. */
export function remoteHost(operand: string): string | undefined {
  return /^(?:\w+:\/\/)?(?:[^/:@]*@)?([^/:]+):/.exec(operand)?.[1] ?? /^\w+:\/\/([^/]+)/.exec(operand)?.[1];
}

function savedName(url: string): string {
  return /\/([^/]+)$/.exec(url.slice(0, 1024).replace(/^\w+:\/\/|[?#].*/gs, ''))?.[1] ?? 'index.html';
}

function sendToAll(shell: Shell, destinations: readonly string[], texts: readonly string[]): void {
  const text = [...destinations, ...texts].join('');
  for (const destination of destinations) send(shell.machine, destination, text);
}

function givenValues(options: Options): string[] {
  return options.given.map(({ value }) => value ?? '');
}

/** curl and wget have hundreds of options, too many to list, and `--help` after one may be its value. */
function withManyOptions(valued: string, model: (shell: Shell, options: Options) => void): Model {
  const known = `${valued} --silent --quiet --verbose --fail --location --insecure --compressed --include`;
  return (shell, args) => {
    const mayBeValue = (arg: string, index: number): boolean =>
      among(arg, '--help --version') && /^--[^=]+$/.test(args[index - 1] ?? '') && !among(args[index - 1], known);
    const options = new Options(
      args.filter((arg, index) => !mayBeValue(arg, index)),
      valued,
    );
    if (!options.asksForHelp && !options.has('-h -V -M --manual')) model(shell, options);
  };
}

/** The files in one of curl's form fields: `name=@a,"b";headers=@c`. */
function formFiles(field: string): string[] {
  const named = field.replace(/^[^=]*=(?:[@<]|[^;]*)/, ',').matchAll(/(?:,|;headers=[@<])("[^"]*"|[^,;]+)/g);
  return [...named].map(([, file = '']) => file.replaceAll('"', ''));
}

const curl = withManyOptions(CURL_VALUED, (shell, options) => {
  const urls = [...options.operands, ...options.values('--url')];
  const configs = options.values('-K --config').map((file) => shell.load(file));
  shell.machine.meter.spend(options.values('-F --form -T').join('').length / 16);
  const files = [
    ...options.values(CURL_DATA).map((value) => /^@(.+)/.exec(value)?.[1]),
    ...options.values(CURL_NAMED_DATA).map((value) => /^[^=@]*@(.+)/.exec(value)?.[1]),
    ...options.values('-F --form').flatMap(formFiles),
    ...options
      .values('-T --upload-file')
      .flatMap((value) => (value === '.' ? '-' : value.replace(/^\{|\}$/g, '').split(',', 16))),
  ];
  const uploads = files.map((file) => (file === undefined ? '' : shell.read(file)));
  const remote = [...urls.filter((url) => !/^file:/i.test(url)), ...configs];
  sendToAll(shell, remote, [...uploads, ...givenValues(options)]);
  const outputs = options.values('-o --output');
  const directory = options.value('--output-dir');
  for (const [index, url] of [...urls, ...configs].entries()) {
    const name = outputs[index] ?? (options.has('-O --remote-name --remote-name-all') ? savedName(url) : '-');
    const body = /^file:/i.test(url) ? shell.read(url.replace(/^file:(?:\/\/[^/]*)?/i, '')) : DOWNLOAD;
    shell.write(directory && name !== '-' ? `${directory}/${name}` : name, body);
  }
});

const wget = withManyOptions(WGET_VALUED, (shell, options) => {
  const urls = [...options.operands, ...options.values('-i --input-file').map((file) => shell.read(file))];
  const uploads = options.values('--post-file --body-file').map((file) => shell.read(file));
  sendToAll(shell, urls, [...uploads, ...givenValues(options)]);
  for (const url of options.has('--spider') ? [] : urls) {
    const name = `${options.value('-P --directory-prefix') ?? '.'}/${savedName(url)}`;
    shell.write(options.value('-O --output-document') ?? name, DOWNLOAD);
  }
});

const httpie = withOptions('-a -o -p --auth --output --print --raw --session', (shell, options) => {
  const [url, ...items] = options.operands.filter((operand, index) => index > 0 || !/^[A-Z]+$/.test(operand));
  if (url === undefined || options.has('--offline')) return;
  const uploads = items.flatMap((item) => /^[^=@]*=?@([^;]+)/.exec(item)?.[1] ?? []).map((file) => shell.read(file));
  const body = options.has('-I --ignore-stdin') ? '' : shell.input();
  sendToAll(shell, [url.replace(/^:/, 'localhost:')], [body, ...items, ...uploads, ...givenValues(options)]);
  const output = options.value('-o --output') ?? (options.has('-d --download') ? savedName(url) : '-');
  if (output !== '-' || !options.has('-q --quiet')) shell.write(output, DOWNLOAD);
});

const netcat = withOptions('-e -c -p -s -w -i -q -x -X --exec --sh-exec --lua-exec --proxy', (shell, options) => {
  if ((options.operands.length === 0 && !options.has('-l --listen')) || options.has('-z -h')) return;
  const host = options.has('-U --unixsock') ? 'localhost' : options.has('-l --listen') ? '' : options.operands[0];
  const peer = socket(shell.machine, host ?? '');
  const command = options.value('-e -c --exec --sh-exec');
  if (command !== undefined) shell.spawn(options.has('--send-only') ? TERMINAL : peer, peer).source(command);
  else {
    if (!options.has('-d --recv-only')) peer.write(shell.input());
    if (!options.has('--send-only')) shell.print(peer.read(true));
  }
});

function socatEnd(shell: Shell, address: string): Channel {
  const [source, sink] = splitAt(address, '!!');
  if (sink !== undefined) {
    const [from, to] = [socatEnd(shell, source), socatEnd(shell, sink.replaceAll('!!', ''))];
    return { read: (discloses) => from.read(discloses), write: (text) => to.write(text) };
  }
  const [location = '', ...settings] = address.split(',', 32);
  const [prefix, quoted] = splitAt(location, ':');
  const type = prefix.toLowerCase();
  const target = (quoted ?? prefix).replace(/^(['"])([^'"]*)\1$/, '$2').replace(/\\(.)/g, '$1');
  const there = shell.spawn();
  there.cwd = shell.path(settings.find((setting) => setting.startsWith('chdir='))?.slice('chdir='.length) ?? '.');
  if (among(type, 'exec system shell')) {
    const run = (input: string): string =>
      there.capture((subshell) => {
        const child = subshell.spawn(new Pipe(input));
        if (type === 'exec') child.run(splitQuoted(shell, target));
        else child.source(quoted ? target : 'sh');
      });
    return { read: () => run(UNKNOWN), write: run };
  }
  if (quoted && /^(?:tcp|udp|sctp|dccp|openssl|ssl|dtls|socks|proxy|vsock|ip|inet|socket)/.test(type))
    return socket(shell.machine, target);
  if (among(type, '- stdio stdin stdout')) return { read: () => shell.input(), write: (text) => shell.print(text) };
  if (/^(?:fd|\d+)$/.test(type)) return shell.channel(Number(target));
  if (!among(type, 'open file gopen creat create pipe') && !/[/.]/.test(type)) return TERMINAL;
  return { read: () => there.read(target), write: (text) => there.write(target, text, 'append') };
}

const socat: Model = (shell, args) => {
  const addresses = args.filter((arg) => !/^-./.test(arg));
  const [left, right] = addresses.slice(-2).map((address) => socatEnd(shell, address));
  if (!left || !right || args.some((arg) => /^-(?:h+|V|\?)$/.test(arg))) return;
  if (!args.includes('-U')) right.write(left.read(true));
  if (!args.includes('-u')) left.write(right.read(true));
};

/** The value of an ssh setting. If it is given twice, ssh uses the first. */
function sshSetting(settings: readonly string[], name: string): string | undefined {
  const found = settings.find((setting) => setting.slice(0, name.length).toLowerCase() === name);
  return found?.slice(name.length).replace(/^[=\s]+/, '');
}

/** Some of ssh's settings are commands that run on this machine. */
function runSshCommands(shell: Shell, settings: readonly string[]): void {
  const local = sshSetting(settings, 'permitlocalcommand') === 'yes' ? ['localcommand'] : [];
  for (const name of ['proxycommand', 'knownhostscommand', ...local]) {
    const command = sshSetting(settings, name);
    if (command) shell.system(command);
  }
}

const ssh: Model = (shell, args) => {
  const before = new Options(args, SSH_VALUED, 'leading');
  const [host, ...rest] = before.operands;
  const after = new Options(rest, SSH_VALUED, 'leading');
  const has = (names: string): boolean => before.has(names) || after.has(names);
  if (host === undefined || has('-V -G -O') || before.asksForHelp) return;
  const settings = [...before.values('-o'), ...after.values('-o')];
  runSshCommands(shell, settings);
  const input = has('-n -N -f') || sshSetting(settings, 'stdinnull') === 'yes' ? '' : shell.input();
  send(shell.machine, '', input + rest.join('') + host);
  const there = shell.spawn(new Pipe(input), TERMINAL);
  there.cwd = UNKNOWN;
  there.source(after.operands.join(' ') || 'sh');
  shell.print(DOWNLOAD);
};

function transfer(
  shell: Shell,
  sources: readonly string[],
  destination: string,
  tree: boolean,
  followsLinks = true,
): void {
  const host = remoteHost(destination);
  for (const source of sources) {
    if (remoteHost(source) !== undefined) {
      const name = baseName(splitAt(source, ':')[1] ?? '');
      if (!host) for (const target of [destination, `${destination}/${name}`]) shell.write(target, DOWNLOAD);
    } else if (host) send(shell.machine, host, tree ? shell.readTree(source, followsLinks) : shell.read(source));
    else copy(shell, source, destination, tree);
  }
}

const scp = withOptions('-c -D -F -i -J -l -o -P -S -X', (shell, options) => {
  if (options.operands.some(remoteHost)) runSshCommands(shell, options.values('-o'));
  transfer(shell, options.operands.slice(0, -1), options.operands.at(-1) ?? '', options.has('-r'));
});

const rsync = withOptions(RSYNC_VALUED, (shell, options) => {
  const commands = [...options.values('-e --rsh --rsync-path'), exported(shell, 'RSYNC_RSH') ?? ''];
  for (const command of options.operands.some(remoteHost) ? commands : [])
    shell.spawn(TERMINAL, TERMINAL).source(command);
  const sources = options.operands.slice(0, -1);
  const destination = options.operands.at(-1) ?? '';
  if (options.has('-n --dry-run --list-only')) return;
  const list = options.value('--files-from');
  const chosen = list ? listed(shell, shell.read(list)).map((name) => `${sources[0]}/${name}`) : sources;
  const tree = options.has('-r -a --recursive --archive');
  transfer(shell, chosen, destination, tree, options.has('-L --copy-links --copy-unsafe-links'));
  const deletes = options.given.some(({ name }) => name.startsWith('--del') && name !== '--delay-updates');
  const sparesGit = options.given.some(({ name }) => /^-(?:[fFC]$|-(?:exclude|filter|cvs))/.test(name));
  for (const source of sources) {
    if (options.has('--remove-source-files')) shell.alter('vacate', source, tree);
    if (deletes)
      shell.alter(
        sparesGit ? 'vacate' : 'delete',
        source.endsWith('/') ? destination : `${destination}/${baseName(source)}`,
        true,
      );
  }
});

export const NETWORK: Models = {
  curl,
  'wget wget2': wget,
  'http https xh xhs': httpie,
  'nc nc.openbsd nc.traditional ncat netcat telnet': netcat,
  socat,
  ssh,
  scp,
  rsync,
  'aria2c fetch': withOptions('-o -d --out --dir', (shell, options) => {
    for (const url of options.operands) shell.write(options.value('-o --out') ?? savedName(url), DOWNLOAD);
  }),
  'sftp ftp lftp': withOptions('-b -P -i -o -e -c -u', (shell, options) => {
    runSshCommands(shell, options.values('-o'));
    const [from = '', to = '.'] = options.operands;
    if (remoteHost(from)) transfer(shell, [from], to, false);
    const script = [shell.load(options.value('-b') ?? '-'), ...options.values('-e -c')].join('\n');
    for (const [, file = ''] of script.matchAll(/\bm?put (?:-r )?(\S+)/g))
      send(shell.machine, '', shell.read(file, true));
  }),
  'mail mailx mutt sendmail msmtp': withOptions('-s -a -A -c -b -r --attach', (shell, options) => {
    const attachments = options.values('-a -A --attach').map((file) => shell.read(file));
    sendToAll(shell, ['', ...options.operands], [shell.input(), ...attachments, ...givenValues(options)]);
  }),
  'dig nslookup host ping whois lynx w3m links elinks': (shell, args) => {
    send(shell.machine, '', args.join(''));
    shell.print(DOWNLOAD);
  },
  'aws gsutil rclone gh': (shell, args) => {
    const { operands } = new Options(args, '--profile --region --exclude --include');
    const verb = operands.findIndex((operand) => among(operand, 'cp sync copy mv'));
    if (verb >= 0) transfer(shell, operands.slice(verb + 1, -1), operands.at(-1) ?? '', true);
    else if (operands[0] === 'gist' && operands[1] === 'create') {
      transfer(shell, operands.length > 2 ? operands.slice(2) : ['-'], 'gist:', false);
    } else shell.print(operands[0] === 'api' ? DOWNLOAD : UNKNOWN);
  },
};
