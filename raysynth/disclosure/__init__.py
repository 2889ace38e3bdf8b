"""Statistical disclosure control. All that is stored, shown, logged or tracked passes `Policy`."""
