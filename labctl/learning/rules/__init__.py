"""Update rules, which turn wanted weight changes into pulses. They know no network."""
