"""Publishers and subscribers that connect nodes to drivers and to each other."""
