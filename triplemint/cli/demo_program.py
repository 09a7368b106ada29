"""The demo's program: the value of an order, where prices, quantities and discounts each belong to one party."""

import triplemint as tm


@tm.program
def order_value(p: tm.Tracer) -> None:
    price = p.input("price", party=1, shape=4)
    quantity = p.input("quantity", party=2, shape=4)
    discount = p.input("discount", party=3, shape=4)
    p.output("cents", (price * quantity * (100 - discount)).sum())
