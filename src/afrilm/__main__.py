from afrilm.app.cli import main

main()
