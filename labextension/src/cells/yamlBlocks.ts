import type { StringStream } from '@codemirror/language';

/** The part of a CodeMirror stream parser that can be nested in another. */
export interface Mode<State = unknown> {
  startState(indentUnit: number): State;
  copyState(state: State): State;
  token(stream: StringStream, state: State): string | null;
}

interface State {
  yaml: unknown;
  /** Lines indented beyond `column` are inside it. `shell` is null unless it is a script. */
  block: { column: number; shell: unknown } | null;
}

const BLOCK_HEADER = /^(([ -]*)([\w-]+): +)[|>][-+\d]*\s*(#.*)?$/;

/** Lab's YAML mode takes the lines of a `|-` block for keys. Here a script's are shell. */
export function withBlocks(yaml: Mode, shell: Mode): Mode<State> {
  const outsideBlock = (stream: StringStream, state: State) => {
    const [, beforeBar, indent = '', key] = BLOCK_HEADER.exec(stream.string) ?? [];
    if (stream.pos !== beforeBar?.length) {
      return yaml.token(stream, state.yaml);
    }
    const isScript = key === 'setup' || key === 'run';
    state.block = { column: indent.length, shell: isScript ? shell.startState(2) : null };
    stream.skipToEnd();
    return 'meta';
  };
  return {
    startState: (indentUnit) => ({ yaml: yaml.startState(indentUnit), block: null }),
    copyState: ({ yaml: outer, block }) => ({
      yaml: yaml.copyState(outer),
      block: block && { ...block, shell: block.shell && shell.copyState(block.shell) },
    }),
    token: (stream, state) => {
      const hasText = stream.sol() && /\S/.test(stream.string);
      if (hasText && state.block && stream.indentation() <= state.block.column) {
        state.block = null;
      }
      if (!state.block) {
        return outsideBlock(stream, state);
      }
      if (state.block.shell) {
        return shell.token(stream, state.block.shell);
      }
      stream.skipToEnd();
      return 'string';
    },
  };
}
