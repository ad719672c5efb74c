"""What every outside call shares, whatever answers it: its protocol, its failures, its budget and its event loop."""
