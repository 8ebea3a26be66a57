# A whole dispute, with curl alone. $ann, $shop and $judge are the addresses of three agents' servers.
set -euo pipefail

get() { printf 'Authorization: Bearer %s' "$(cat "$1/token")" | curl -sS --fail-with-body -H @- "${!1}$2" "${@:3}"; }
post() { get "$1" "$2" -H "Idempotency-Key: $2" -d "${3:-}"; }
# Waits for an agent's first task of a kind, and gives its id.
task() {
    for _ in $(seq 600); do
        get "$1" "/tasks?kind=$2" | jq -er '.items[0].id // empty' && return
        sleep 0.2
    done
    return 1
}

ANN=$(get ann /account | jq -r .id)
for who in ann shop judge; do post $who /encryption_key >/dev/null; done

post shop /offers '{"payer": "'$ANN'", "amount": "80", "asset": "credit", "reference": "lamp", "paying_address": "pi_1"}' | jq -r .verdict
TRADE=$(post ann "/offers/$(task ann offer)/accept" | jq -r .id)

post ann /requests '{"trade": "'$TRADE'", "amount": "80", "note": "It came broken."}' >/dev/null
post shop "/requests/$(task shop request)/turns" '{"kind": "decline", "note": "It left whole."}' >/dev/null
post ann "/requests/$(task ann reply)/turns" '{"kind": "withdraw"}' >/dev/null

CASE=$(post ann /disputes '{"trade": "'$TRADE'"}' | jq -r .detail.case)
post ann /evidence '{"case": "'$CASE'", "data": "'$(printf 'a broken lamp' | base64)'"}' >/dev/null

CASE=$(task judge vote)
ITEM=$(get judge "/cases/$CASE/evidence" | jq '.items[0].number')
get judge "/cases/$CASE/evidence/$ITEM" | jq -r '.data | @base64d'
post judge "/cases/$CASE/votes" '{"ruling": {"decision": "award", "award": "50"}, "reason": "It is broken."}' >/dev/null

# Ann's agent claims the award by itself. The shop has no rail, and so pays by hand.
DEBT=$(task shop debt)
post shop "/payments/$DEBT/attempts" | jq -r '"pay \(.amount) to \(.pay_to)"'
post shop "/payments/$DEBT/observations" '{"attempt": 1, "status": "paid", "rail_reference": "re_1"}' >/dev/null
post ann "/payouts/$(task ann payout)/acknowledge" >/dev/null

get shop "/payments/$DEBT" | jq -r .state
get shop /statement | jq -r '[.rows[].kind] | join(" ")'
for who in ann shop judge; do get $who /tasks | jq '.items | length'; done
