import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { packageFile } from '../../base/package-files.ts';

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><rect width="24" height="24" rx="6" fill="#3563d9"/><path d="M7.5 7v5.5a4.5 4.5 0 0 0 9 0V7" fill="none" stroke="#fff" stroke-width="2.5" stroke-linecap="round"/></svg>`;

export interface ConsolePage {
  readonly html: string;
  readonly policy: string;
}

/**
 * Builds the console as one document with no data in it. Its content security policy allows only our script and style.
 */
export async function loadConsolePage(): Promise<ConsolePage> {
  const [script, style] = await Promise.all([readBundled('main.js'), readBundled('main.css')]);
  const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>uhaa</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
<style>${style}</style>
<body>
<noscript>The console needs JavaScript. <code>uhaa fleet</code> shows the same in a terminal.</noscript>
<div id="console"></div>
<script type="module">${script}</script>
`;
  const policy = [
    "default-src 'none'",
    `script-src 'sha256-${hash('sha256', script, 'base64')}'`,
    `style-src 'sha256-${hash('sha256', style, 'base64')}'`,
    "connect-src 'self'",
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; ');
  return { html, policy };
}

function readBundled(file: string): Promise<string> {
  return readFile(packageFile(`dist/console/${file}`), 'utf8');
}
