import { NavLink, useMatch } from "react-router";

import { byTag, type Operation, titleOf } from "./document";

/** The tags, of which that of the page's operation is open. */
export function Contents({ operations, onChoose }: { operations: Operation[]; onChoose: () => void }) {
  const current = useMatch("/reference/:id")?.params.id;
  return (
    <nav className="reference-contents" aria-label="Operations">
      {byTag(operations).map(([tag, tagged]) => (
        <details key={tag} open={tagged.some(({ operationId }) => operationId === current)}>
          <summary>{titleOf(tag)}</summary>
          {tagged.map(({ operationId }) => (
            <NavLink key={operationId} className="nav-link" to={`/reference/${operationId}`} onClick={onChoose}>
              {titleOf(operationId)}
            </NavLink>
          ))}
        </details>
      ))}
    </nav>
  );
}
