/** The parts of a section that no event keeps current. */
import { refreshIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { Since } from './clock';
import { IconButton } from './controls';
import { useFetched, type Fetched } from './fetched';
import { FilteredList, type FilteredListProps } from './lists';

interface Question {
  route: string;
  /** In the plural. */
  noun: string;
  empty: string;
  /** It asks again whenever this changes. */
  occasion?: string;
}

type AskedProps<T> = Question & { children: (items: T[], refresh: () => void) => React.ReactNode };

/** Asks when opened, and by its button. */
export function Asked<T>({ route, noun, empty, occasion, children }: AskedProps<T>) {
  const { items, ...answer } = useFetched<T>(route);
  const { refresh } = answer;
  React.useEffect(refresh, [refresh, occasion]);
  return (
    <>
      <AskedWhen noun={noun} {...answer} />
      {items?.length === 0 && <p className="sky-panel-hint">{empty}</p>}
      {!!items?.length && children(items, refresh)}
    </>
  );
}

interface AskedListProps<T> extends Question, Omit<FilteredListProps<T>, 'items' | 'row'> {
  /** Returns an `li` with a key. */
  row: (item: T, refresh: () => void) => React.ReactElement;
}

export function AskedList<T>({ route, empty, occasion, row, ...list }: AskedListProps<T>) {
  return (
    <Asked<T> route={route} noun={list.noun} empty={empty} occasion={occasion}>
      {(items, refresh) => <FilteredList {...list} items={items} row={(it) => row(it, refresh)} />}
    </Asked>
  );
}

type AskedWhenProps = Omit<Fetched<unknown>, 'items'> & { noun: string };

/** The answer's age, the button that asks again, and why the last asking failed. */
export function AskedWhen({ noun, at, isBusy, problem, refresh }: AskedWhenProps) {
  return (
    <>
      <div className="sky-panel-line sky-panel-asked">
        <span className="sky-panel-node">
          {isBusy && 'Asking…'}
          {!isBusy && at && (
            <>
              Asked <Since time={at} units={1} /> ago
            </>
          )}
        </span>
        <IconButton icon={refreshIcon} label={`Refresh ${noun}`} onClick={refresh} />
      </div>
      <div role="status">{problem && <p className="sky-panel-problem">{problem}</p>}</div>
    </>
  );
}
