import type { Icon } from "@primer/octicons-react";
import type { ReactNode } from "react";
import { Link } from "wouter";

interface Tab {
  href: string;
  label: string;
  current: boolean;
  icon?: Icon;
  count?: number | string;
  urgent?: boolean;
}

export function Tabs({ label, tabs }: { label: string; tabs: (Tab | false)[] }): ReactNode {
  return (
    <nav className="tabs" aria-label={label}>
      {tabs.map(
        (tab) =>
          tab && (
            <Link key={tab.href} href={tab.href} aria-current={tab.current ? "page" : undefined}>
              {tab.icon && <tab.icon />}
              {tab.label}
              {tab.count !== undefined && <span className={tab.urgent ? "count urgent" : "count"}>{tab.count}</span>}
            </Link>
          ),
      )}
    </nav>
  );
}
