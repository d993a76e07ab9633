"""robomimic, robosuite and LIBERO HDF5 files."""
