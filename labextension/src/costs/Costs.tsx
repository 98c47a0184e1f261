import * as React from 'react';

import type { Budget, Cost } from '../api/records';
import { AskedWhen } from '../panel/Asked';
import { Facts, Warning } from '../panel/controls';
import { matches, PagedList } from '../panel/lists';
import { dollars } from '../panel/words';
import { Left, useBill } from './spend';

const DAYS = 30;
const PAGE_SIZE = 7;
const DAY = new Intl.DateTimeFormat('en', { weekday: 'short', month: 'short', day: 'numeric' });

/** The starts of the days that are shown, in the browser's time zone. */
function midnights(): number[] {
  const today = new Date();
  return Array.from({ length: DAYS }, (_, index) => {
    const day = today.getDate() - (DAYS - 1) + index;
    return new Date(today.getFullYear(), today.getMonth(), day).getTime() / 1000;
  });
}

export function costsRoute(by: 'cluster' | 'notebook' | 'day'): string {
  const days = midnights();
  return `/costs?by=${by}&${by === 'day' ? `days=${days.join()}` : `since=${days[0]}`}`;
}

export function Costs({ filter }: { filter: string }) {
  const budgets = useBill<Budget>('/budgets');
  const days = useBill<Cost>(costsRoute('day'));
  const clusters = useBill<Cost>(costsRoute('cluster'));
  const asked = [budgets, days, clusters];
  const problem = asked.find((it) => it.problem)?.problem;
  const total = days.items?.reduce((sum, it) => sum + it.cost_usd, 0);
  return (
    <>
      <AskedWhen
        noun="costs"
        at={days.at}
        isBusy={!days.at && !problem}
        problem={problem}
        refresh={() => asked.forEach((it) => it.refresh())}
      />
      <div className="sky-costs">
        {budgets.items?.map((it) => (
          <BudgetRow key={it.name} budget={it} at={budgets.at!} />
        ))}
        {total !== undefined && (
          <p>
            <strong>{dollars(total)}</strong> in the last {DAYS} days
          </p>
        )}
        <Bars title="By day" costs={days.items} name={(it) => DAY.format(it.started_at * 1000)} />
        <Bars
          title="By cluster"
          costs={clusters.items
            ?.filter((it) => matches(filter, it.name, it.status))
            .sort((a, b) => b.cost_usd - a.cost_usd)}
          name={(it) => (it.status === 'DELETED' ? `${it.name} (deleted)` : it.name)}
        />
        <p className="sky-costs-note">
          An estimate from list prices, without disks, egress, taxes or discounts.
          {days.items?.some((it) => it.is_guess) && ' ~ Nobody saw when its nodes ended.'}
        </p>
      </div>
    </>
  );
}

function BudgetRow({ budget, at }: { budget: Budget; at: number }) {
  const { notebook, total_usd, need_broker } = budget;
  return (
    <div className="sky-costs-budget">
      <Facts>
        <strong title={notebook ?? undefined}>
          {notebook ? `Budget of ${notebook.split('/').pop()}` : 'Budget'}
        </strong>
        <>
          <Left budget={budget} at={at} /> of {dollars(total_usd)} left
        </>
      </Facts>
      {need_broker.length > 0 && (
        <Warning text={`For ${need_broker.join(', ')}, it holds only while the broker is on.`} />
      )}
    </div>
  );
}

interface BarsProps {
  title: string;
  costs: Cost[] | undefined;
  name: (cost: Cost) => string;
}

function Bars({ title, costs, name }: BarsProps) {
  const paid = costs?.filter((it) => it.cost_usd > 0) ?? [];
  const most = paid.reduce((high, it) => Math.max(high, it.cost_usd), 0);
  const row = (it: Cost) => (
    <li key={it.id ?? it.name} className="sky-costs-row">
      <span className="sky-panel-node" title={name(it)}>
        {name(it)}
      </span>
      <span>{`${it.is_guess ? '~' : ''}${dollars(it.cost_usd)}`}</span>
      <span className="sky-costs-bar" style={{ width: `${(100 * it.cost_usd) / most}%` }} />
    </li>
  );
  return paid.length ? (
    <>
      <h3>{title}</h3>
      <PagedList
        label={`Costs ${title.toLowerCase()}`}
        items={paid}
        pageSize={PAGE_SIZE}
        row={row}
      />
    </>
  ) : null;
}
