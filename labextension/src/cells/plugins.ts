import type { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import {
  EditorExtensionRegistry,
  IEditorExtensionRegistry,
  IEditorLanguageRegistry,
} from '@jupyterlab/codemirror';
import { INotebookTracker } from '@jupyterlab/notebook';

import { CommandIds, PALETTE_CATEGORY } from '../commandIds';
import { skyHighlighting } from './highlighting';

const cellCommands: JupyterFrontEndPlugin<void> = {
  id: 'sky-jupyter:cell-commands',
  description: 'Writes %%sky launch cells into notebooks.',
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ICommandPalette],
  activate: (app, notebooks: INotebookTracker, palette: ICommandPalette | null) => {
    app.commands.addCommand(CommandIds.insertFirstCell, {
      label: 'Insert an Example Launch Cell',
      execute: async () => (await import('./commands')).insertFirstCell(app, notebooks),
    });
    app.commands.addCommand(CommandIds.openLaunchForm, {
      label: 'New Launch Cell…',
      execute: async ({ cluster }) => {
        const { openLaunchForm } = await import('./commands');
        openLaunchForm(app, notebooks, typeof cluster === 'string' ? cluster : undefined);
      },
    });
    for (const command of [CommandIds.openLaunchForm, CommandIds.insertFirstCell]) {
      palette?.addItem({ command, category: PALETTE_CATEGORY });
    }
  },
};

const highlighting: JupyterFrontEndPlugin<void> = {
  id: 'sky-jupyter:highlighting',
  description: 'Colours %%sky cells as YAML or shell.',
  autoStart: true,
  requires: [IEditorExtensionRegistry, IEditorLanguageRegistry],
  activate: (_, extensions: IEditorExtensionRegistry, languages: IEditorLanguageRegistry) => {
    extensions.addExtension({
      name: 'sky-jupyter:highlighting',
      factory: ({ model: { sharedModel } }) =>
        'cell_type' in sharedModel && sharedModel.cell_type === 'code'
          ? EditorExtensionRegistry.createImmutableExtension(skyHighlighting(languages))
          : null,
    });
  },
};

export default [cellCommands, highlighting];
