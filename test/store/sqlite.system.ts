import { newSqlitePlace } from './fixtures.ts';
import { processContract } from './process.contract.ts';

processContract(newSqlitePlace);
