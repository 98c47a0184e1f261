import { PageConfig, PathExt } from '@jupyterlab/coreutils';
import { notebookIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { useSky } from './context';
import { Icon } from './controls';

/** A link if this server can open the notebook, and otherwise only its name. */
export function NotebookLink({ notebook }: { notebook: string }) {
  const { commands } = useSky().app;
  const path = belowRoot(notebook);
  const name = PathExt.basename(notebook);
  return (
    <span className="sky-panel-notebook" title={path ?? notebook}>
      <Icon icon={notebookIcon} />
      {path ? (
        <button
          className="sky-panel-link"
          onClick={() => void commands.execute('docmanager:open', { path })}
        >
          {name}
        </button>
      ) : (
        name
      )}
    </span>
  );
}

function belowRoot(path: string): string | undefined {
  const roots = JSON.parse(PageConfig.getOption('skyJupyterRoots') || '[]') as string[];
  const root = roots.find((each) => path.startsWith(each));
  return root && !path.split('/').includes('..') ? path.slice(root.length) : undefined;
}
