import { StreamLanguage, type StreamParser, type StringStream } from '@codemirror/language';
import type { IEditorLanguageRegistry } from '@jupyterlab/codemirror';

import type { BodyKind } from './highlighting';
import { type Mode, withBlocks } from './yamlBlocks';

interface State {
  part: 'above' | 'line' | 'body';
  body: unknown;
}

// CodeMirror keeps every language that is defined, so each is made once.
const made: Partial<Record<BodyKind, Promise<StreamLanguage<State>>>> = {};

/** Lab's own YAML or shell mode, made to start below the magic's line. */
export function cellLanguage(kind: BodyKind, languages: IEditorLanguageRegistry) {
  return (made[kind] ??= define(kind, languages));
}

async function define(kind: BodyKind, languages: IEditorLanguageRegistry) {
  const modeOf = async (mimeType: string) => {
    const found = await languages.getLanguage(mimeType);
    return (found?.support?.language as { streamParser?: Mode } | undefined)?.streamParser ?? PLAIN;
  };
  const shell = await modeOf('text/x-sh');
  const body = kind === 'shell' ? shell : withBlocks(await modeOf('text/x-yaml'), shell);
  return StreamLanguage.define(belowMagic(`sky-${kind}`, body));
}

// Another extension may have replaced Lab's mode by a kind that cannot be wrapped.
const PLAIN: Mode = {
  startState: () => null,
  copyState: () => null,
  token: (stream) => {
    stream.skipToEnd();
    return null;
  },
};

function belowMagic(name: string, mode: Mode): StreamParser<State> {
  return {
    name,
    languageData: { commentTokens: { line: '#' } },
    startState: (indentUnit) => ({ part: 'above', body: mode.startState(indentUnit) }),
    copyState: ({ part, body }) => ({ part, body: mode.copyState(body) }),
    blankLine: (state) => {
      state.part = state.part === 'line' ? 'body' : state.part;
    },
    token: (stream, state) =>
      state.part === 'body' ? mode.token(stream, state.body) : headToken(stream, state),
  };
}

function headToken(stream: StringStream, state: State): string | null {
  if (state.part === 'above' && stream.match(/^\s*%%sky/)) {
    state.part = stream.eol() ? 'body' : 'line';
    return 'meta';
  }
  stream.skipToEnd();
  if (state.part === 'above') {
    return 'comment';
  }
  state.part = stream.string.endsWith('\\') ? 'line' : 'body';
  return null;
}
