import { caretDownIcon, caretRightIcon, type LabIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { useSky } from './context';

export const Icon = React.memo(function Icon({ icon }: { icon: LabIcon }) {
  return (
    <span aria-hidden className="sky-panel-icon">
      <icon.react tag="span" />
    </span>
  );
});

export function Caret({ isOpen }: { isOpen: boolean }) {
  return <Icon icon={isOpen ? caretDownIcon : caretRightIcon} />;
}

type IconButtonProps = { icon: LabIcon; label: string } & React.ComponentProps<'button'>;

export function IconButton({ icon, label, ...rest }: IconButtonProps) {
  return (
    <button className="sky-panel-action" title={label} aria-label={label} {...rest}>
      <Icon icon={icon} />
    </button>
  );
}

interface CommandButtonProps {
  icon: LabIcon;
  label: string;
  command: string;
  args?: Record<string, string | number>;
}

export function CommandButton({ command, args, ...rest }: CommandButtonProps) {
  const { app, store } = useSky();
  const onClick = ({ detail }: React.MouseEvent) => {
    // By a double click's second half, another button may be under the pointer.
    if (detail < 2) {
      void app.commands.execute(command, args);
    }
  };
  return store.mayUse ? <IconButton {...rest} onClick={onClick} /> : null;
}

/** Left out while its command is not enabled. */
export function OfferedButton(props: CommandButtonProps) {
  const { commands } = useSky().app;
  return commands.isEnabled(props.command, props.args) ? <CommandButton {...props} /> : null;
}

/** The colour only repeats the word. */
export function Status({ status }: { status: string }) {
  return (
    <span className="sky-panel-status" data-status={status}>
      {status}
    </span>
  );
}

/** A line of short facts, which wraps between them. Empty ones are left out. */
export function Facts({ children }: React.PropsWithChildren) {
  const facts = React.Children.toArray(children).filter(Boolean);
  return (
    <div className="sky-panel-facts">
      {facts.map((fact, index) => (
        <span key={index}>{fact} </span>
      ))}
    </div>
  );
}

export function Warning({ text }: { text: string }) {
  return <div className="sky-panel-reason sky-mod-warning">Warning: {withCode(text)}</div>;
}

export function Reason({ text }: { text: string | null }) {
  return text ? <div className="sky-panel-reason">{withCode(text)}</div> : null;
}

/** The broker puts commands between backticks. */
function withCode(text: string): React.ReactNode[] {
  const parts = text.split(/`([^`\n]+)`/);
  return parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));
}

interface NameToggleProps {
  name: string;
  number?: number;
  isOpen: boolean;
  setOpen: (isOpen: boolean) => void;
}

/** A row's name, which folds and unfolds what is under it. */
export function NameToggle({ name, number, isOpen, setOpen }: NameToggleProps) {
  return (
    <button
      className="sky-panel-name"
      title={name}
      aria-expanded={isOpen}
      onClick={() => setOpen(!isOpen)}
    >
      <Caret isOpen={isOpen} />
      {number === undefined ? (
        <span>{name}</span>
      ) : (
        <span>
          {name} <span className="sky-panel-number">#{number}</span>
        </span>
      )}
    </button>
  );
}
