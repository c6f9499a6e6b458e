from firstalarm.cli import main

main()
