/** Writes text as YAML that reads back as the same text. */

const PLAIN = /^(?:[A-Za-z_/]|\.(?![\w])|~\/)(?:[\w ./=+,@$~-]|:(?=\S))*$/;
const KEYWORD = /^(?:y|n|yes|no|on|off|true|false|null)$/i;
// YAML forbids these, or takes them for line breaks.
const NEEDS_ESCAPE = /(?![\t\n])[\p{Cc}\u2028\u2029\ufeff\ufffe\uffff]/gu;

function isPlain(text: string): boolean {
  return PLAIN.test(text) && !KEYWORD.test(text) && !text.endsWith(' ');
}

export function scalar(text: string): string {
  const escape = (character: string) =>
    `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return isPlain(text) ? text : JSON.stringify(text).replace(NEEDS_ESCAPE, escape);
}

/** For a top-level key. It is a block where it can be, since there the shell's quotes stay. */
export function script(text: string): string {
  if (isPlain(text) || text.search(NEEDS_ESCAPE) >= 0) {
    return scalar(text);
  }
  const indentation = /^\s/.test(text) ? '2' : '';
  const chomping = text.endsWith('\n\n') ? '+' : text.endsWith('\n') ? '' : '-';
  const lines = text.replace(/\n$/, '').split('\n');
  return [`|${indentation}${chomping}`, ...lines.map((line) => line && `  ${line}`)].join('\n');
}
