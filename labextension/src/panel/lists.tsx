import * as React from 'react';

const PAGE_SIZE = 20;

interface PagedListProps<T> {
  label: string;
  items: readonly T[];
  pageSize?: number;
  /** Returns an `li` with a key. */
  row: (item: T, index: number) => React.ReactElement;
}

/** Renders a page of rows however many there are, and more when asked. */
export function PagedList<T>({ label, items, pageSize = PAGE_SIZE, row }: PagedListProps<T>) {
  const [limit, setLimit] = React.useState(pageSize);
  const left = items.length - limit;
  return (
    <>
      <ul aria-label={label}>{items.slice(0, limit).map(row)}</ul>
      {left > 0 && (
        <button
          className="sky-panel-link sky-panel-more"
          onClick={() => setLimit(limit + pageSize)}
        >
          Show {Math.min(left, pageSize)} more{left > pageSize && ` of ${left}`}
        </button>
      )}
    </>
  );
}

export interface FilteredListProps<T> extends Omit<PagedListProps<T>, 'label'> {
  /** In the plural. */
  noun: string;
  /** In lower case. */
  filter: string;
  /** What the filter searches. */
  texts: (item: T) => (string | null)[];
}

/** A section's rows, as far as they match the filter. */
export function FilteredList<T>({ noun, items, filter, texts, ...rest }: FilteredListProps<T>) {
  const shown = filter ? items.filter((it) => matches(filter, ...texts(it))) : items;
  return shown.length ? <PagedList label={`All ${noun}`} items={shown} {...rest} /> : <NoMatch />;
}

export function NoMatch() {
  return <p className="sky-panel-hint">Nothing matches the filter.</p>;
}

export function matches(filter: string, ...texts: (string | null)[]): boolean {
  return texts.some((text) => text?.toLowerCase().includes(filter));
}

interface FilterBoxProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
}

export function FilterBox({ label, value, onChange }: FilterBoxProps) {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      onChange={({ target }) => onChange(target.value)}
    />
  );
}
