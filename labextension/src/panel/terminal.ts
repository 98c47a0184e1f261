import { PageConfig } from '@jupyterlab/coreutils';
import type { Terminal } from '@jupyterlab/services';

import type { Cluster } from '../api/records';
import type { Sky } from './context';

// A shell with no prompt never speaks first.
const PROMPT_PATIENCE_MS = 5000;

/** The command is typed into the user's shell, so that an error stays there to be read. */
export async function openTerminal({ app }: Sky, cluster: Cluster, rank: number): Promise<void> {
  const cli = JSON.parse(PageConfig.getOption('skyJupyterCli')) as string[];
  const words = [...cli, 'ssh', cluster.name, '--rank', String(rank)];
  const line = `${words.map(quote).join(' ')} && exit\r`;
  const session = await app.serviceManager.terminals.startNew();
  const prompted = firstOutput(session);
  await app.commands.execute('terminal:open', { name: session.name });
  await prompted;
  // The connection goes when its terminal does.
  session.send({ type: 'stdin', content: [line] });
}

function firstOutput(session: Terminal.ITerminalConnection): Promise<void> {
  return new Promise((resolve) => {
    setTimeout(resolve, PROMPT_PATIENCE_MS);
    session.messageReceived.connect((_, { type, content }) => {
      if (type === 'stdout' && content?.[0]) {
        resolve();
      }
    });
  });
}

/** One word to sh, bash, zsh and fish alike. */
function quote(word: string): string {
  if (/\p{Cc}/u.test(word)) {
    // A terminal acts on these whatever the quotes.
    throw new Error(`${JSON.stringify(word)} has a control character, so it cannot be typed.`);
  }
  return /^[\w./-]+$/.test(word) ? word : `'${word.replace(/['\\]/g, "'\\$&'")}'`;
}
