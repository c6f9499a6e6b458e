"""The functions behind `firstalarm.NAME` and the commands."""
