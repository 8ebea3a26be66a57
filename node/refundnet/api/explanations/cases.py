"""A case, with its panel and votes."""

from refundnet.api.case_views import case_view
from refundnet.server.service import Service
from refundnet.views.case_words import case_facts, case_in_words
from refundnet.views.codec import to_json
from refundnet.views.explanations import Explanation, Related
from refundnet_protocol.ledger.cases import records


def explain_case(service: Service, id: bytes) -> Explanation | None:
    record = service.ledger.state.get(records.CASES, id)
    if record is None:
        return None
    case = case_view(service.ledger.state, record)
    others = {
        "opened by": case.opened_by,
        "trade": case.trade,
        "appealed": case.appealed,
        "subject": case.subject,
    }
    related = tuple(Related(role, other) for role, other in others.items() if other)
    return Explanation(
        case.id, "case", case_in_words(case), case_facts(case), related, to_json(case), not record.is_open
    )
