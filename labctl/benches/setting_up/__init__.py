"""The steps from cabled instruments to a first bench file, for `labctl init` or any other guide.

`list_addresses` and `identify` find the instruments, `propose_wiring` suggests the terminals, and
`bench_text` and `write_bench` make the file. The window edits a `BenchDraft`, value by value, and
then calls `save`. No step turns an output on or changes a setting.
"""
