from oocw2v.cli import main

main()
