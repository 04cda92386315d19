"""Wire protocols. An emulator never imports a driver, so the two cannot share a mistake."""
