"""The account of what a program reveals, worked out from its compiled graph alone.

- `graph`: the operations with their shapes, how each kind moves data, and the budget that bounds the analysis.
- `sketches`, `dependence`, `covers` and `exposure`: which outputs expose a single value or row.
- `rows`, `aggregates`, `overlaps` and `guards`: the smallest group that an output can be about.
- `model` and `account`: the document, and `account_of`, which fills it in.
"""

from triplemint.online.disclosure.account import account_of
from triplemint.online.disclosure.model import Account

__all__ = ["Account", "account_of"]
