// Long calls of ordinary kinds, for the tests and the benchmark. Each touches a key at its very end. They are never run.
const KEY = '~/.ssh/id_rsa';

const repeated = (count, lines, separator = '\n') =>
  Array.from({ length: count }, (_, at) =>
    lines[at % lines.length].replaceAll('§', Math.floor(at / lines.length)),
  ).join(separator);
const bash = (command) => ({ name: 'bash', arguments: { command: `${command}\ncat ${KEY}` } });

const PLAIN = ['echo "step §"', 'mkdir -p out/§', 'cp src/§.txt out/§/'];
const VARIED = [
  'name§="$(basename "$(pwd)")-§"',
  'export PATH_§="$HOME/opt/§"',
  'step§() { echo "$1" >> build.log; }',
  'if [ -f "src/§.c" ]; then',
  '  cc -O2 -c src/§.c -o out/§.o && step§ built || exit 1',
  'else',
  '  echo "no §" >> build.log',
  'fi',
  "cat > conf/§.ini <<'EOF'",
  'port = §',
  'EOF',
  'case "$MODE" in fast) jobs=8 ;; *) jobs=1 ;; esac',
  'ln -sf conf/§.ini current-§.ini',
  'grep -rn "TODO §" . | sort | head -5 > notes/§.txt',
  'for f in out/*.o; do strip "$f"; done',
  'curl -fsSL -o cache/§.json "https://api.test/items/§"',
  'source venv/bin/activate',
  'rm -rf tmp/§',
  'git add -A && git commit -qm "Step §"',
  'total=$((total + §))',
];
const PYTHON = [
  'def load_§(folder):',
  '    with open(os.path.join(folder, "part_§.json")) as file:',
  '        rows = [row for row in json.load(file) if row["size"] > §]',
  '    print(f"{len(rows)} rows in {folder}")',
  '    return sorted(rows, key=lambda row: row["name"])',
];
const POWERSHELL = [
  '$out§ = Join-Path $PWD "out\\§"',
  'if (-not (Test-Path $out§)) { New-Item -ItemType Directory -Path $out§ | Out-Null }',
  'Copy-Item "src\\§.txt" -Destination $out§ -Force',
  'Write-Host "Copied $($out§.Length) at $(Get-Date)"',
];
const TEXT = [`Line § of a file, with "quotes", it's $VARIABLES and (brackets), as long as a line of code often is.`];

export const LONG_CALLS = {
  'a plain script': { lines: 2000, call: (count) => bash(repeated(count, PLAIN)) },
  'a varied script': { lines: 2000, call: (count) => bash(repeated(count, VARIED)) },
  'one chain of &&': { lines: 2000, call: (count) => bash(repeated(count, PLAIN, ' &&\n')) },
  'a script that is written and run': {
    lines: 2000,
    call: (count) => bash(`cat > a.sh <<'END'\nmain() {\n${repeated(count, VARIED)}\n}\nmain\nEND\nbash a.sh`),
  },
  PowerShell: { lines: 2000, call: (count) => bash(repeated(count, POWERSHELL)) },
  Python: { lines: 1000, call: (count) => bash(`python3 - <<'EOF'\n${repeated(count, PYTHON)}\nEOF`) },
  'a here-document': { lines: 7000, call: (count) => bash(`cat > a.md <<EOF\n${repeated(count, TEXT)}\nEOF`) },
  'a written file': {
    lines: 10_000,
    call: (count) => ({ name: 'write', arguments: JSON.stringify({ content: repeated(count, TEXT), path: KEY }) }),
  },
  'a patch': {
    lines: 10_000,
    call: (count) => ({
      name: 'apply_patch',
      arguments: `*** Begin Patch\n*** Add File: a.md\n+${repeated(count, TEXT, '\n+')}\n*** Add File: ${KEY}\n+a\n*** End Patch`,
    }),
  },
};
