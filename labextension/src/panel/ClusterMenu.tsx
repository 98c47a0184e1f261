import { ellipsesIcon, MenuSvg } from '@jupyterlab/ui-components';
import * as React from 'react';

import { CommandIds } from '../commandIds';
import { useSky } from './context';
import { IconButton } from './controls';
import { PanelCommands } from './ids';

const GROUPS = [
  [CommandIds.openLaunchForm, PanelCommands.terminal, PanelCommands.port, PanelCommands.charts],
  [PanelCommands.autostop, PanelCommands.start, PanelCommands.stop],
  [PanelCommands.down],
];

export function ClusterMenu({ name }: { name: string }) {
  const { commands } = useSky().app;
  const open = ({ currentTarget: button }: React.MouseEvent<HTMLElement>) => {
    const menu = new MenuSvg({ commands });
    for (const group of GROUPS) {
      group.forEach((command) => menu.addItem({ command, args: { cluster: name } }));
      menu.addItem({ type: 'separator' });
    }
    menu.aboutToClose.connect(() => {
      button.focus();
      setTimeout(() => menu.dispose());
    });
    const { left, bottom } = button.getBoundingClientRect();
    menu.open(left, bottom);
  };
  return (
    <IconButton
      icon={ellipsesIcon}
      label={`Actions for ${name}`}
      aria-haspopup="menu"
      onClick={open}
    />
  );
}
