"""Two simulated bills, side by side."""

from rich import box
from rich.table import Table

from deepwarm.settings import Currency
from deepwarm.simulator.deepseek import Bill
from deepwarm.text.display import money, percent


def bill_table(direct: Bill, proxied: Bill, currency: Currency) -> Table:
    table = Table("Simulated", "Direct", "Through deepwarm", box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    left, right = _rows(direct, currency), _rows(proxied, currency)
    for label in left:
        table.add_row(label, left[label], right[label], style="bold" if label == "Cost" else "")
    return table


def _rows(bill: Bill, currency: Currency) -> dict[str, str]:
    tokens = bill.hit_tokens + bill.miss_tokens
    return {
        "Requests": f"{bill.requests:,}",
        "Refused": f"{bill.refused:,}",
        "Hit tokens": f"{bill.hit_tokens:,}",
        "Miss tokens": f"{bill.miss_tokens:,}",
        "  of them re-billed": f"{bill.rebilled_tokens:,}",
        "Output tokens": f"{bill.output_tokens:,}",
        "Hit rate": percent(bill.hit_tokens / tokens if tokens else None),
        "Cost": money(None if bill.unpriced else bill.cost, currency),
    }
