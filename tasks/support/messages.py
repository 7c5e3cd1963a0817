"""Model-written customer messages. No wording is used twice, so none is shared between splits."""

import random

MESSAGES = {
    "track_parcel": [
        "Where is my order {order}?",
        "I bought a {item} last week and nothing has arrived. Order {order}.",
        "When will order {order} be delivered?",
        "Has {order} shipped yet?",
        "Could you give me the tracking number for {order}?",
        "Still waiting for my {item}, order {order}. Any news?",
        "My parcel {order} was due on Monday and it isn't here.",
        "What's the status of order {order}?",
        "How much longer until the {item} gets here? It's order {order}.",
        "Order {order} seems to be stuck in transit.",
        "I'd like to know where the package for {order} is right now.",
        "Will {order} arrive before Friday?",
        "No sign of the {item} yet. Can you check on {order}?",
        "Is order {order} on its way?",
        "The courier never showed up with {order}. When can I expect it?",
        "Any update on the delivery of {order}?",
        "It has been ten days and I haven't received order {order}.",
        "Can you find out what day my {item} comes? The number is {order}.",
        "Order {order} is late. Where has it got to?",
        "Please track {order} for me.",
    ],
    "cancel_order": [
        "Please cancel order {order}.",
        "I changed my mind about the {item}. Don't send {order}.",
        "I placed {order} by mistake, can you stop it?",
        "I no longer need the {item} from order {order}.",
        "Call off order {order}, I found it cheaper elsewhere.",
        "My son ordered a {item} without asking. Please undo {order}.",
        "I want to withdraw my order {order}.",
        "Is it too late to cancel {order}?",
        "Order {order} is a duplicate, I only wanted one {item}. Remove it.",
        "Forget about {order}, I don't want it any more.",
        "Can you void order {order} before it ships?",
        "I can't afford the {item} after all, so scrap {order}.",
        "Stop order {order} please.",
        "I'd like to cancel the {item} I bought this morning, {order}.",
        "We were given a {item} as a gift, so {order} is not needed now.",
        "Do not go ahead with {order}.",
        "I clicked buy by accident. The order is {order}, please delete it.",
        "Cancellation request for {order}.",
        "I've decided against the {item}. Drop order {order}.",
        "Take back my order {order}, I wish I hadn't placed it.",
    ],
    "replace_item": [
        "The {item} from order {order} arrived broken.",
        "My {item} has a big crack in it. Order {order}.",
        "Order {order} came damaged, I need a new one.",
        "The {item} doesn't work at all. It was order {order}.",
        "I opened {order} and the {item} was in pieces.",
        "Can you replace the faulty {item} from {order}?",
        "The box for {order} was crushed and the {item} is dented.",
        "After one day the {item} stopped working. Order number {order}.",
        "There are deep scratches all over the {item} in {order}.",
        "I received a defective {item}, order {order}.",
        "The {item} in {order} won't switch on.",
        "Part of the {item} snapped off in the post. See order {order}.",
        "Please swap the {item} from {order}, it is smashed.",
        "Order {order} was soaked and the {item} is ruined.",
        "My new {item} makes a rattling noise and smells of burning. {order}",
        "What you sent in {order} is broken. Send another.",
        "The {item} fell apart the first time I used it. Order {order}.",
        "I need a replacement for {order}, the casing is split.",
        "Something is wrong with the {item} from {order}, it keeps cutting out.",
        "{order} got here today but the {item} is chipped.",
    ],
    "change_address": [
        "I need to change the delivery address for order {order}.",
        "I've moved house. Can {order} go to my new place?",
        "Please send {order} to my office instead.",
        "I typed the wrong postcode on order {order}.",
        "The street name on {order} is wrong.",
        "Can the {item} be delivered to my sister's flat? Order {order}.",
        "Order {order} is going to my old address.",
        "Redirect {order} to a different address please.",
        "I forgot my apartment number on order {order}.",
        "Update the shipping address on {order}.",
        "I won't be home, so ship the {item} in {order} to my neighbour.",
        "The house number for {order} should be twelve, not twenty.",
        "We are relocating to Leeds, please reroute {order} there.",
        "Could {order} be sent somewhere else?",
        "I picked the wrong address at checkout for the {item}, {order}.",
        "Deliver order {order} to my parents rather than to me.",
        "There is a typo in my address on {order}.",
        "I gave you the wrong city for order {order}.",
        "Can I switch the destination of {order} to my workplace?",
        "I don't live there any more. Order {order} needs a new address.",
    ],
    "send_invoice": [
        "Can I have an invoice for order {order}?",
        "I need a receipt for the {item}, order {order}.",
        "My accountant wants the bill for {order}.",
        "Please email me proof of purchase for {order}.",
        "I lost the receipt for order {order}.",
        "Could you send a VAT invoice for {order}?",
        "I have to claim the {item} on expenses. Is there paperwork for {order}?",
        "There was no invoice in the box for {order}.",
        "For my tax return I need a record of what I paid on {order}.",
        "Send me a PDF of the bill for order {order}.",
        "Where can I get a copy of the invoice for {order}?",
        "My employer needs a document showing the price of order {order}.",
        "I never got a receipt for the {item} in {order}.",
        "Please resend the billing statement for {order}.",
        "Our finance team asks for an itemised bill for order {order}.",
        "I'd like written confirmation of my payment for {order}.",
        "Invoice for {order}, please.",
        "The insurer wants to see the receipt for my {item}. Order {order}.",
        "Can you issue a tax document for {order}?",
        "I need the sales slip from order {order} for my books.",
    ],
}
ITEMS = ["kettle", "lamp", "toaster", "radio", "blender", "fan", "clock", "printer", "speaker"]
SPLITS = ["train"] * 4 + ["val"] * 4 + ["test"] * 12


def generate(seed: int) -> list[dict[str, str]]:
    rng = random.Random(seed)
    numbers = iter(rng.sample(range(100, 1000), sum(map(len, MESSAGES.values()))))
    cases = []
    for action, wordings in MESSAGES.items():
        for split, wording in zip(SPLITS, rng.sample(wordings, len(wordings)), strict=True):
            order = f"{rng.choice('ABCDEFGH')}{next(numbers)}"
            text = wording.format(order=order, item=rng.choice(ITEMS))
            cases.append(
                {"id": order, "input": text, "expected": action, "order_id": order, "split": split}
            )
    return cases
